// What every generated source starts with.

#pragma OPENCL FP_CONTRACT OFF

#define SWAP(a, b) do { ulong kept = (a); (a) = (b); (b) = kept; } while (0)
#define ID(axis) get_global_id(axis)
#define KERNEL(name) kernel void name(global uint *y, global const uint *x, uint k, int n)

typedef uint Word;
enum Step { BACK = -2, STAY, ON = 5, FURTHER };

typedef struct { uchar tag; short pair[2]; uint word; } Inner;
typedef struct Outer { char first; Inner inner; uint2 lanes; ulong last; } Outer;
typedef union { uint word; ushort halves[2]; uchar4 bytes; } Pun;

constant ushort TABLE[2][4] = {{2, 3, 5}, {[1] = 7, 11, 65535}};
constant Inner DEFAULTS = {.word = 0xfffffff0u, .pair = {-3, 4}};

size_t own_id(void) { return get_group_id(0) * get_local_size(0) + get_local_id(0); }
int same(int i) { return i; }
global uint *element(global uint *base, size_t i) { return base + i; }
static inline void put(global uint *place, uint value) { *place = *place * 3 + value; }
void advance(uint *value, uint by) { *value += by | 1; }
Inner turned(Inner inner) { SWAP(inner.pair[0], inner.pair[1]); inner.tag++; return inner; }

uint exchange(local uint *tile, uint value, size_t from) {
    barrier(CLK_LOCAL_MEM_FENCE);
    tile[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    return tile[from % get_local_size(0)];
}
