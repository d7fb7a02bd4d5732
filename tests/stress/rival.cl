// The names of tempting.cl, with other meanings.

#define FACTOR 17u

typedef struct {
    ushort other;
    uint old;
} Pair;

constant uint SALT[2] = {13, 19};

uint stir(uint old, uint other, uint k) {
    Pair pair = {other, old};
    return pair.old * FACTOR - pair.other + SALT[k % 2];
}

int own_index(void) { return get_global_id(0) ^ 1; }

kernel void blend(global uint *y, global const uint *x, uint k) {
    size_t i = get_global_id(0);
    y[i] = stir(y[i], x[i], k);
}

kernel void by_helpers(global uint *y, global const uint *x, uint k) {
    y[own_index()] = stir(y[own_index()], x[own_index()], k);
}
