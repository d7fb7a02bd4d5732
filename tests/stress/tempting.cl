// Kernels that look alike, of which only some may fuse. Most stir the old value into the new one,
// so that a single stale read still shows at the end of a long program.

#define FACTOR 31u

typedef struct {
    uint old, other;
} Pair;

constant uint SALT[4] = {3, 5, 7, 11};

uint stir(uint old, uint other, uint k) {
    Pair pair = {old, other};
    return pair.old * FACTOR + (pair.other ^ pair.other >> 7) + SALT[k % 4] + k;
}

int own_index(void) { return get_global_id(0); }
void stir_at(global uint *y, int i, uint other, uint k) { y[i] = stir(y[i], other, k); }
void mirror(int *i) { *i = get_global_size(0) - 1 - *i; }

// Each work-item keeps to its own element.

kernel void bump(global uint *y, uint k) {
    y[get_global_id(0)] = y[get_global_id(0)] * 5 + k + get_global_id(0);
}

kernel void blend(global uint *y, global const uint *x, uint k) {
    size_t i = get_global_id(0);
    y[i] = stir(y[i], x[i], k + get_global_size(0));
}

kernel void by_helpers(global uint *y, global const uint *x, uint k) {
    stir_at(y, own_index(), x[own_index()], k);
}

kernel void assign(global uint *y, global const uint *x, uint k) {
    uint i = get_global_id(0);
    k += i;  // must not reach the next launch that is given the same number
    y[i] = x[i] + k;
}

kernel void assign_if_odd(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    if (x[i] & 1) y[i] = x[i] + k;
}

kernel void cast_const_away(global const uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    ((global uint *)y)[i] += x[i] * 3 + k;
}

kernel void below(global uint *y, global const uint *x, uint k, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = stir(y[i], x[i], k);
}

kernel void leave_early(global uint *y, global const uint *x, uint k, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    y[i] = stir(y[i], x[i], k);
}

kernel void leave_from_loop(global uint *y, global const uint *x, uint k, int n) {
    int i = get_global_id(0);
    for (int pass = 0; pass < 3; pass++) {
        if (i + pass >= n) return;
        y[i] = stir(y[i], x[i], k);
    }
}

// These reach other work-items' elements.

kernel void from_neighbour(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    y[i] = stir(y[i], x[i + 1], k);
}

kernel void to_neighbour(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    stir_at(y, i + 1, x[i], k);
}

kernel void from_first(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    y[i] = stir(y[i], *x, k);
}

kernel void reassigned_index(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    uint other = x[i];
    i = get_global_size(0) - 1 - i;
    y[i] = stir(y[i], other, k);
}

kernel void escaped_index(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    mirror(&i);
    y[i] = stir(y[i], x[i], k);
}

kernel void shadowed_index(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0), partner = i ^ 1;
    if (y[i] % 8) {
        int i = partner;
        k += x[i];
    }
    y[i] = stir(y[i], 0, k);
}

kernel void moved_pointer(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    x++;
    y[i] = stir(y[i], x[i], k);
}

kernel void narrow_index(global uint *y, global const uint *x, uint k) {
    uchar i = get_global_id(0);
    if (get_global_id(0) + 256 >= get_global_size(0)) y[i] = stir(y[i], x[i], k);
}

kernel void strided_loop(global uint *y, global const uint *x, uint k) {
    for (int i = get_global_id(0); i < get_global_size(0) + 5; i += get_global_size(0))
        y[i] = stir(y[i], x[i], k);
}

kernel void histogram(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    atomic_add(&y[x[i] % 16], x[i] + k);
}

kernel void bytes_inside(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    ((global uchar *)y)[i] += ((global const ushort *)x)[i] + k;
}

kernel void bytes(global uchar *y, global const uchar *x, uint k) {
    int i = get_global_id(0);
    y[i] = stir(y[i], x[i], k);
}

// These depend on their work-groups.

kernel void group_ids(global uint *y, global const uint *x, uint k) {
    int i = get_global_id(0);
    y[i] = stir(y[i], x[i], k + get_local_id(0) * 1000 + get_group_id(0) * get_num_groups(0));
}

kernel void group_reverse(global uint *y, global const uint *x, uint k) {
    local uint tile[32];
    int i = get_global_id(0), lane = get_local_id(0);
    tile[lane] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = stir(y[i], tile[get_local_size(0) - 1 - lane], k);
}

kernel void group_sum(global uint *y, global const uint *x, uint k, local uint *tile) {
    int lane = get_local_id(0);
    tile[lane] = x[get_global_id(0)];
    for (int stride = get_local_size(0) / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < stride) tile[lane] += tile[lane + stride];
    }
    if (lane == 0) stir_at(y, get_group_id(0), tile[0], k);
}

// Two dimensions, padded. An index is a work-item's own only for one pitch.

kernel void rows(global uint *y, global const uint *x, uint k, int width, int height) {
    int column = get_global_id(0), row = get_global_id(1);
    if (column >= width || row >= height) return;
    y[row * width + column] = stir(y[row * width + column], x[row * width + column], k);
}

kernel void columns(global uint *y, global const uint *x, uint k, int width, int height) {
    int column = get_global_id(0), row = get_global_id(1), i = column * height + row;
    if (column < width && row < height) y[i] = stir(y[i], x[i], k);
}

kernel void transpose(global uint *y, global const uint *x, uint k, int width, int height) {
    int column = get_global_id(0), row = get_global_id(1), i = row * width + column;
    if (column < width && row < height) y[i] = stir(y[i], x[column * height + row], k);
}

// Only y is guarded, so the padding reads x's next row.
kernel void overhang(global uint *y, global const uint *x, uint k, int width, int height) {
    int column = get_global_id(0), i = get_global_id(1) * width + column;
    if (column >= width && column - width < width) y[i - width] = stir(y[i - width], x[i], k);
}

// Floats stay between 1 and 2, because a NaN's bits are not defined.

kernel void multiply(global float *y, global const float *x) {
    int i = get_global_id(0);
    y[i] *= x[i];
}

kernel void add_and_wrap(global float *y, float a) {
    int i = get_global_id(0);
    float sum = y[i] + a;
    y[i] = sum - floor(sum) + 1;
}

kernel void as_unit_float(global uint *y, global const uint *x) {
    int i = get_global_id(0);
    y[i] = 0x3f800000 | (y[i] + x[i]) >> 9;
}

kernel void count_down(global int *flag) { *flag -= 1; }

kernel void decide(global int *flag, global const uint *x) { *flag = *x % 4; }
