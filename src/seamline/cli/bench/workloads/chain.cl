kernel void axpy(global float *y, global const float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}

kernel void add_product(global float *z, global const float *x, global const float *y, int n) {
    int i = get_global_id(0);
    if (i < n) z[i] += x[i] * y[i];
}

kernel void scale(global float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) x[i] *= a;
}
