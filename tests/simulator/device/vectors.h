// The vector types, with CUDA's sizes and alignments.
#pragma once

#define VECTORS(name, T)                                                          \
    struct name##1 { T x; };                                                      \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
    struct name##3 { T x, y, z; };                                                \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    constexpr name##1 make_##name##1(T x) { return {x}; }                         \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define ALIGNED_VECTOR(name, T, bytes)                                           \
    struct alignas(bytes) name##4_##bytes##a { T x, y, z, w; };                  \
    constexpr name##4_##bytes##a make_##name##4_##bytes##a(T x, T y, T z, T w) { \
        return {x, y, z, w};                                                     \
    }

#define WIDE_VECTORS(name, T)                                                \
    VECTORS(name, T) ALIGNED_VECTOR(name, T, 16) ALIGNED_VECTOR(name, T, 32)

VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(float, float)
WIDE_VECTORS(long, long)
WIDE_VECTORS(ulong, unsigned long)
WIDE_VECTORS(longlong, long long)
WIDE_VECTORS(ulonglong, unsigned long long)
WIDE_VECTORS(double, double)

#undef VECTORS
#undef ALIGNED_VECTOR
#undef WIDE_VECTORS

struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
