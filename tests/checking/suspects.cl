// Kernels that are right or wrong according to what they are given.

kernel void set(global int *out, int shift, int value) {
    out[(long)get_global_id(0) + shift] = value;
}

kernel void copy(global int *out, global const int *in, int shift) {
    out[get_global_id(0)] = in[(long)get_global_id(0) + shift];
}

kernel void blend(global float *y, float keep, int shift) {
    long i = (long)get_global_id(0) + shift;
    y[i] = keep * y[i] + 1;
}

// To inference, `out` is read and written.
kernel void set_then_add(global int *out, int n) {
    size_t i = get_global_id(0);
    out[i] = 1;
    for (int k = 0; k < n; k++) out[i] += k;
}

kernel void gather(global int *out, global const int *table, global const int *index) {
    size_t i = get_global_id(0);
    out[i] = table[index[i]] / index[i];
}

kernel void tally(global int *total) { atomic_add(total, 16); }

// Which item gets which place, and how the sum is rounded, differs from run to run.
kernel void race(global int *places, global int *next, global float *sum) {
    places[atomic_inc(next)] = get_global_id(0);
    volatile global int *bits = (volatile global int *)sum;
    for (int old = *bits, seen;; old = seen) {
        seen = atomic_cmpxchg(bits, old, as_int(as_float(old) + 1.0f / (get_global_id(0) + 3)));
        if (seen == old) break;
    }
}

typedef struct { char tag; int count; } Padded;

kernel void set_fields(global Padded *records, global float3 *points) {
    size_t i = get_global_id(0);
    records[i].tag = 1, records[i].count = 2;
    points[i].x = points[i].y = points[i].z = 3;
}

kernel void unpack(global int *out, Padded record) { out[get_global_id(0)] = record.count; }

kernel void greet(void) { printf("hello\n"); }

kernel void announce(global int *out) {
    if (get_global_id(0) == 0) printf("launched\n");
    out[get_global_id(0)] = 1;
}
