// Arithmetic and conversions in a named rounding mode: __fadd_rd, __float2int_rz and the like.
#pragma once

extern "C" int fesetround(int);

namespace sim {

// The values of <fenv.h>.
#if defined(__x86_64__)
enum Rounding { rn = 0, rd = 0x400, ru = 0x800, rz = 0xC00 };
#else
enum Rounding { rn = 0, ru = 0x400000, rd = 0x800000, rz = 0xC00000 };
#endif

// The volatile copies keep the compiler from moving the operation out of its mode.
template <Rounding mode, class Operation, class... T>
auto rounded(Operation operation, T... operands) {
    if (mode == rn) return operation(operands...);
    auto reread = [](auto value) { volatile auto copy = value; return +copy; };
    fesetround(mode);
    auto result = reread(operation(reread(operands)...));
    fesetround(rn);
    return result;
}

// Saturates, as a GPU does. NaN gives zero from a float to 32 bits, and otherwise the top bit.
template <Rounding mode, class Integer, class Float>
Integer to_integer(Float x) {
    constexpr Integer top_bit = Integer(1ull << (8 * sizeof(Integer) - 1));
    constexpr Integer least = top_bit < 0 ? top_bit : 0, greatest = ~least;
    if (x != x) return sizeof(Float) == 4 && sizeof(Integer) == 4 ? 0 : top_bit;
    x = mode == rn ? rint(x) : mode == rd ? floor(x) : mode == ru ? ceil(x) : trunc(x);
    return x <= Float(least) ? least : x >= Float(greatest) ? greatest : Integer(x);
}

}  // namespace sim

#define ROUNDED(Result, name, mode, parameters, value, ...)                                   \
    inline Result name##_##mode parameters {                                                  \
        return sim::rounded<sim::mode>([] parameters { return Result(value); }, __VA_ARGS__); \
    }

#define ARITHMETIC(T, prefix, fused, mode)                          \
    ROUNDED(T, prefix##add, mode, (T a, T b), a + b, a, b)          \
    ROUNDED(T, prefix##sub, mode, (T a, T b), a - b, a, b)          \
    ROUNDED(T, prefix##mul, mode, (T a, T b), a * b, a, b)          \
    ROUNDED(T, prefix##div, mode, (T a, T b), a / b, a, b)          \
    ROUNDED(T, prefix##rcp, mode, (T a), 1 / a, a)                  \
    ROUNDED(T, prefix##sqrt, mode, (T a), sqrt(a), a)               \
    ROUNDED(T, fused, mode, (T a, T b, T c), fma(a, b, c), a, b, c)

#define CONVERSIONS(Float, Integer, name, mode)                 \
    ROUNDED(Float, __##name##2##Float, mode, (Integer a), a, a) \
    inline Integer __##Float##2##name##_##mode(Float a) {       \
        return sim::to_integer<sim::mode, Integer>(a);          \
    }

#define ALL_CONVERSIONS(Float, mode)                  \
    CONVERSIONS(Float, int, int, mode)                \
    CONVERSIONS(Float, unsigned, uint, mode)          \
    CONVERSIONS(Float, long long, ll, mode)           \
    CONVERSIONS(Float, unsigned long long, ull, mode)

#define IN_MODE(mode)                                      \
    ARITHMETIC(float, __f, __fmaf, mode)                   \
    ARITHMETIC(double, __d, __fma, mode)                   \
    ALL_CONVERSIONS(float, mode)                           \
    ALL_CONVERSIONS(double, mode)                          \
    ROUNDED(float, __double2float, mode, (double a), a, a)

IN_MODE(rn)
IN_MODE(rz)
IN_MODE(ru)
IN_MODE(rd)

#undef ROUNDED
#undef ARITHMETIC
#undef CONVERSIONS
#undef ALL_CONVERSIONS
#undef IN_MODE
