// The kernels that most tests use.

kernel void axpy(global float *y, global const float *x, float a) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}

kernel void add(global float *x, float a) { x[get_global_id(0)] += a; }

kernel void twice_plus_one(global float *out, global const float *in) {
    out[get_global_id(0)] = 2 * in[get_global_id(0)] + 1;
}

// Order matters to it, and no rounding does.
kernel void mix_in(global uint *y, global const uint *x, uint k) {
    size_t i = get_global_id(0);
    y[i] = y[i] * 31 + x[i] + k;
}

kernel void mix_reversed(global uint *y, global const uint *x, uint k) {
    size_t i = get_global_id(0);
    y[i] = y[i] * 17 + x[get_global_size(0) - 1 - i] + k;
}

kernel void scalars(global double *out, float f, double d, int i, ulong u, char c) {
    out[0] = f, out[1] = d, out[2] = i, out[3] = u, out[4] = c;
}

kernel void count(global int *out) {
    size_t at = get_global_id(0)
        + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2));
    out[at] += 1;
}

kernel void group_sums(global float *sums, global const float *x, local float *scratch) {
    size_t lane = get_local_id(0);
    scratch[lane] = x[get_global_id(0)];
    for (size_t step = get_local_size(0) / 2; step; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < step) scratch[lane] += scratch[lane + step];
    }
    if (lane == 0) sums[get_group_id(0)] = scratch[0];
}

kernel void swap_pairs(global float2 *v) { v[get_global_id(0)] = v[get_global_id(0)].yx; }

kernel void add4(global float4 *v, float4 a) { v[get_global_id(0)] += a; }

typedef struct { int count; float scale; } Settings;

kernel void configure(global float *out, Settings s) { out[0] = s.count * s.scale; }

kernel void count_down(global int *counter) { *counter -= 1; }

kernel void remainder_of(global int *out, global const uint *x, uint divisor) {
    *out = *x % divisor;
}
