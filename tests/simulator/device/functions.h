// CUDA's mathematical functions, on the host's libm. Those that IEEE 754 does not fix may differ
// from a GPU's in their last bits.
#pragma once

// Declares `name` and `namef` from libm, and overloads `name` for float. In `parameters`, T is
// the floating-point type.
#define FROM_LIBM(Result, name, parameters, arguments)                                  \
    namespace sim::libm_double { using T = double; extern "C" Result name parameters; } \
    namespace sim::libm_float {                                                         \
    using T = float;                                                                    \
    extern "C" Result name##f parameters;                                               \
    inline Result name parameters { return name##f arguments; }                         \
    }                                                                                   \
    using sim::libm_double::name, sim::libm_float::name, sim::libm_float::name##f;

// With integers, or with mixed types, a function computes in double.
#define UNARY(name)                                       \
    FROM_LIBM(T, name, (T x), (x))                        \
    inline double name(int x) { return name(double(x)); }
#define BINARY(name)                                                     \
    FROM_LIBM(T, name, (T x, T y), (x, y))                               \
    inline double name(float x, double y) { return name(double(x), y); } \
    inline double name(double x, float y) { return name(x, double(y)); }

UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil)
UNARY(cos) UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp10) UNARY(exp2) UNARY(expm1)
UNARY(fabs) UNARY(floor) UNARY(j0) UNARY(j1) UNARY(lgamma) UNARY(log) UNARY(log10) UNARY(log1p)
UNARY(log2) UNARY(logb) UNARY(nearbyint) UNARY(rint) UNARY(round) UNARY(sin) UNARY(sinh)
UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(trunc) UNARY(y0) UNARY(y1)

BINARY(atan2) BINARY(copysign) BINARY(fdim) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot)
BINARY(nextafter) BINARY(pow) BINARY(remainder)

FROM_LIBM(T, fma, (T x, T y, T z), (x, y, z))
FROM_LIBM(T, frexp, (T x, int* exponent), (x, exponent))
FROM_LIBM(T, ldexp, (T x, int exponent), (x, exponent))
FROM_LIBM(T, scalbn, (T x, int exponent), (x, exponent))
FROM_LIBM(T, modf, (T x, T* whole), (x, whole))
FROM_LIBM(T, remquo, (T x, T y, int* quotient), (x, y, quotient))
FROM_LIBM(void, sincos, (T x, T* sine, T* cosine), (x, sine, cosine))
FROM_LIBM(long, lrint, (T x), (x))
FROM_LIBM(long, lround, (T x), (x))
FROM_LIBM(long long, llrint, (T x), (x))
FROM_LIBM(long long, llround, (T x), (x))

#undef FROM_LIBM
#undef UNARY
#undef BINARY

inline float pow(float x, int n) { return powf(x, n); }
inline double pow(double x, int n) { return pow(x, double(n)); }
inline double nan(const char*) { return __builtin_nan(""); }
inline float nanf(const char*) { return __builtin_nanf(""); }

// The functions that libm lacks, or defines otherwise. Each is worked out in double.
#define DERIVED(Result, name, parameters, value)                                            \
    namespace sim::derived_double {                                                         \
    using T = double;                                                                       \
    inline Result name parameters { return value; }                                         \
    }                                                                                       \
    namespace sim::derived_float {                                                          \
    using T = float;                                                                        \
    inline Result name parameters { return value; }                                         \
    inline Result name##f parameters { return value; }                                      \
    }                                                                                       \
    using sim::derived_double::name, sim::derived_float::name, sim::derived_float::name##f;

namespace sim {

constexpr double pi = 3.14159265358979323846;

// Reduced exactly, so that whole and half turns give exact results.
inline double sin_pi(double x) {
    double turn = remainder(x, 2.0);
    if (turn == 0 || fabs(turn) == 1) return copysign(0.0, x);
    return sin(pi * (fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn));
}

inline double cos_pi(double x) { return sin_pi(0.5 - fabs(remainder(x, 2.0))); }

inline int exponent_of(double x) { return x == 0 || x != x ? -2147483647 - 1 : __builtin_ilogb(x); }

}  // namespace sim

DERIVED(int, ilogb, (T x), sim::exponent_of(x))
DERIVED(T, rsqrt, (T x), 1 / sqrt(double(x)))
DERIVED(T, rcbrt, (T x), 1 / cbrt(double(x)))
DERIVED(T, rhypot, (T x, T y), 1 / hypot(double(x), double(y)))
DERIVED(T, norm3d, (T x, T y, T z), hypot(hypot(double(x), double(y)), double(z)))
DERIVED(T, norm4d, (T x, T y, T z, T w), hypot(norm3d(double(x), double(y), double(z)), w))
DERIVED(T, rnorm3d, (T x, T y, T z), 1 / norm3d(x, y, z))
DERIVED(T, rnorm4d, (T x, T y, T z, T w), 1 / norm4d(x, y, z, w))
DERIVED(T, sinpi, (T x), sim::sin_pi(x))
DERIVED(T, cospi, (T x), sim::cos_pi(x))
DERIVED(void, sincospi, (T x, T* s, T* c), void((*s = sim::sin_pi(x), *c = sim::cos_pi(x))))
DERIVED(T, normcdf, (T x), erfc(-x / sqrt(2.0)) / 2)
DERIVED(T, fdivide, (T x, T y), x / y)

#undef DERIVED

#define FOR_FLOATS(T)                                           \
    inline bool isnan(T x) { return __builtin_isnan(x); }       \
    inline bool isinf(T x) { return __builtin_isinf(x); }       \
    inline bool isfinite(T x) { return __builtin_isfinite(x); } \
    inline bool signbit(T x) { return __builtin_signbit(x); }   \
    inline T abs(T x) { return fabs(x); }
FOR_FLOATS(float)
FOR_FLOATS(double)
#undef FOR_FLOATS

inline int abs(int x) { return x < 0 ? -x : x; }
inline long abs(long x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }

#define EXTREMES(Result, prefix, A, B)                                            \
    inline Result prefix##min(A a, B b) { return (Result)a < (Result)b ? a : b; } \
    inline Result prefix##max(A a, B b) { return (Result)a < (Result)b ? b : a; }
#define INTEGER_EXTREMES(T)                        \
    EXTREMES(T, , T, T)                            \
    EXTREMES(unsigned T, , unsigned T, unsigned T) \
    EXTREMES(unsigned T, , T, unsigned T)          \
    EXTREMES(unsigned T, , unsigned T, T)
#define FLOAT_EXTREMES(A, B)                         \
    inline auto min(A a, B b) { return fmin(a, b); } \
    inline auto max(A a, B b) { return fmax(a, b); }

INTEGER_EXTREMES(int)
INTEGER_EXTREMES(long)
INTEGER_EXTREMES(long long)
EXTREMES(unsigned, u, unsigned, unsigned)
EXTREMES(long long, ll, long long, long long)
EXTREMES(unsigned long long, ull, unsigned long long, unsigned long long)
FLOAT_EXTREMES(float, float)
FLOAT_EXTREMES(float, double)
FLOAT_EXTREMES(double, float)
FLOAT_EXTREMES(double, double)

#undef EXTREMES
#undef INTEGER_EXTREMES
#undef FLOAT_EXTREMES
