// The host folds the bias correction into the rate.
kernel void adam(global float *weights, global float *mean, global float *variance,
                 global const float *gradient, float rate, int n) {
    int i = get_global_id(0);
    if (i < n) {
        float g = gradient[i];
        float m = 0.9f * mean[i] + 0.1f * g;
        float v = 0.999f * variance[i] + 0.001f * g * g;
        mean[i] = m;
        variance[i] = v;
        weights[i] -= rate * m / (sqrt(v) + 1e-8f);
    }
}
