// Conjugate gradient for the five-point Laplacian. Every scalar stays on the device.

#define GROUP 64

kernel void start(global float *x, global float *r, global float *p, global const float *b, int n) {
    int i = get_global_id(0);
    if (i < n) {
        x[i] = 0;
        r[i] = p[i] = b[i];
    }
}

kernel void laplacian(global float *q, global const float *p, int side) {
    int i = get_global_id(0);
    if (i >= side * side) return;
    int x = i % side, y = i / side;
    float sum = 4 * p[i];
    if (y > 0) sum -= p[i - side];
    if (x > 0) sum -= p[i - 1];
    if (x < side - 1) sum -= p[i + 1];
    if (y < side - 1) sum -= p[i + side];
    q[i] = sum;
}

// Leaves each work-group's share of a . b
kernel void partial_dot(global float *partials, global const float *a, global const float *b,
                        int n) {
    local float scratch[GROUP];
    int i = get_global_id(0), lane = get_local_id(0);
    scratch[lane] = i < n ? a[i] * b[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = GROUP / 2; stride > 0; stride /= 2) {
        if (lane < stride) scratch[lane] += scratch[lane + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lane == 0) partials[get_group_id(0)] = scratch[0];
}

float total(global const float *partials, int groups) {
    float sum = 0;
    for (int group = 0; group < groups; group++) sum += partials[group];
    return sum;
}

kernel void first_residual(global float *rr, global int *running, global const float *partials,
                           int groups, float goal) {
    *rr = total(partials, groups);
    *running = *rr > goal;
}

kernel void step_length(global float *alpha, global const float *rr, global const float *partials,
                        int groups) {
    *alpha = *rr / total(partials, groups);
}

kernel void descend(global float *x, global float *r, global const float *p, global const float *q,
                    global const float *alpha, int n) {
    int i = get_global_id(0);
    if (i < n) {
        x[i] += *alpha * p[i];
        r[i] -= *alpha * q[i];
    }
}

kernel void next_residual(global float *rr, global float *beta, global int *running,
                          global const float *partials, int groups, float goal) {
    float next = total(partials, groups);
    *beta = next / *rr;
    *rr = next;
    *running = next > goal;
}

kernel void turn(global float *p, global const float *r, global const float *beta, int n) {
    int i = get_global_id(0);
    if (i < n) p[i] = r[i] + *beta * p[i];
}
