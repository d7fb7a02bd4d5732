// The kernels of gpt2.py, which defines TEAM and CONTEXT.
//
// A long sum is shared by a team: one work-group of TEAM work-items, which take its terms in turn.
// On a GPU their loads then coalesce, and on a CPU one core walks through one stretch of memory.

#define FOR_MY_SHARE(i, n) for (int i = get_local_id(0); i < (n); i += TEAM)

float total(local const float *parts) {
    float sum = 0;
    for (int i = 0; i < TEAM; i++) sum += parts[i];
    return sum;
}

kernel void add(global float *sum, global const float *a, global const float *b) {
    size_t i = get_global_id(0);
    sum[i] = a[i] + b[i];
}

// The tanh approximation, which GPT-2 was trained with.
kernel void gelu(global float *x) {
    size_t i = get_global_id(0);
    float v = x[i];
    x[i] = 0.5f * v * (1 + tanh(0.7978845608f * (v + 0.044715f * v * v * v)));
}

// A team for each row of the matrix.
kernel void linear(global float *y, global const float4 *x, global const float4 *matrix,
                   global const float *bias, int quads) {
    local float parts[TEAM];
    size_t row = get_group_id(0);
    float4 sum = 0;
    FOR_MY_SHARE(i, quads) sum += matrix[row * quads + i] * x[i];
    parts[get_local_id(0)] = (sum.x + sum.y) + (sum.z + sum.w);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) y[row] = bias[row] + total(parts);
}

// One team in all.
kernel void layer_norm(global float *y, global const float *x, global const float *gain,
                       global const float *bias, int width, float epsilon) {
    local float sums[TEAM], squares[TEAM];
    float sum = 0, square = 0;
    FOR_MY_SHARE(i, width) sum += x[i];
    sums[get_local_id(0)] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);

    float mean = total(sums) / width;
    FOR_MY_SHARE(i, width) square += (x[i] - mean) * (x[i] - mean);
    squares[get_local_id(0)] = square;
    barrier(CLK_LOCAL_MEM_FENCE);

    float scale = rsqrt(total(squares) / width + epsilon);
    FOR_MY_SHARE(i, width) y[i] = (x[i] - mean) * scale * gain[i] + bias[i];
}

// A team for each head. Row t of the cache has the key of position t, then its value.
kernel void attend(global float *y, global const float *query, global const float *cache,
                   int length, int head_size) {
    local float scores[CONTEXT], shares[CONTEXT];
    int width = get_num_groups(0) * head_size, head = get_group_id(0) * head_size;
    FOR_MY_SHARE(t, length) {
        float score = 0;
        for (int i = head; i < head + head_size; i++) score += query[i] * cache[2 * t * width + i];
        scores[t] = score * rsqrt((float)head_size);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    float best = scores[0];  // subtracted, so that exp cannot overflow
    for (int t = 1; t < length; t++) best = fmax(best, scores[t]);
    FOR_MY_SHARE(t, length) shares[t] = exp(scores[t] - best);
    barrier(CLK_LOCAL_MEM_FENCE);

    FOR_MY_SHARE(i, head_size) {
        float mixed = 0, whole = 0;
        for (int t = 0; t < length; t++) {
            mixed += shares[t] * cache[(2 * t + 1) * width + head + i];
            whole += shares[t];
        }
        y[head + i] = mixed / whole;
    }
}
