// The integer built-ins, for one lane. Where a result wraps, the arithmetic is unsigned.

template <class T> sl_inline T sl_min(T x, T y) { return y < x ? y : x; }

template <class T> sl_inline T sl_max(T x, T y) { return x < y ? y : x; }

template <class T> sl_inline T sl_clamp(T x, T low, T high) { return sl_min(sl_max(x, low), high); }
sl_inline float sl_clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
sl_inline double sl_clamp(double x, double low, double high) { return fmin(fmax(x, low), high); }

template <class T> sl_inline sl_bits<T> sl_abs_diff(T x, T y) {
    return x < y ? sl_bits<T>(y) - sl_bits<T>(x) : sl_bits<T>(x) - sl_bits<T>(y);
}

template <class T> sl_inline sl_bits<T> sl_abs(T x) { return sl_abs_diff(x, T(0)); }

template <class T> sl_inline T sl_add_sat(T x, T y) {
    if (y > 0) return x > sl_highest<T> - y ? sl_highest<T> : T(x + y);
    return x < sl_lowest<T> - y ? sl_lowest<T> : T(x + y);
}

template <class T> sl_inline T sl_sub_sat(T x, T y) {
    if (y > 0) return x < sl_lowest<T> + y ? sl_lowest<T> : T(x - y);
    return x > sl_highest<T> + y ? sl_highest<T> : T(x - y);
}

template <class T> sl_inline T sl_hadd(T x, T y) { return (x >> 1) + (y >> 1) + (x & y & 1); }

template <class T> sl_inline T sl_rhadd(T x, T y) { return (x >> 1) + (y >> 1) + ((x | y) & 1); }

template <class T> sl_inline T sl_clz(T x) {
    if constexpr (sizeof(T) == 8) return __clzll(x);
    else return __clz(sl_bits<T>(x)) - (32 - sl_width<T>);
}

template <class T> sl_inline T sl_popcount(T x) {
    if constexpr (sizeof(T) == 8) return __popcll(x);
    else return __popc(sl_bits<T>(x));
}

template <class T> sl_inline T sl_mul_hi(T x, T y) {
    if constexpr (sizeof(T) < 8) return sl_ulong(x) * sl_ulong(y) >> sl_width<T>;
    else if constexpr (sl_is_signed<T>) return __mul64hi(x, y);
    else return __umul64hi(x, y);
}

template <class T> sl_inline T sl_mad_hi(T x, T y, T z) {
    return sl_bits<T>(sl_mul_hi(x, y)) + sl_bits<T>(z);
}

// The sum is formed in two halves. It fits if the high one only extends the low one's sign.
template <class T> sl_inline T sl_mad_sat(T x, T y, T z) {
    sl_bits<T> low = sl_ulong(x) * sl_ulong(y) + sl_ulong(z);
    T high = sl_mul_hi(x, y) + T(low < sl_bits<T>(z)) - T(z < 0);
    if (high == (T(low) < 0 ? T(-1) : T(0))) return low;
    return high < 0 ? sl_lowest<T> : sl_highest<T>;
}

template <class T> sl_inline T sl_mul24(T x, T y) { return unsigned(x) * unsigned(y); }

template <class T> sl_inline T sl_mad24(T x, T y, T z) {
    return unsigned(x) * unsigned(y) + unsigned(z);
}

template <class T> sl_inline T sl_rotate(T x, T count) {
    const unsigned mask = sl_width<T> - 1, left = count & mask;
    return sl_bits<T>(x) << left | sl_bits<T>(x) >> (-left & mask);
}

template <class T> sl_inline sl_ulong sl_upsample(T high, sl_bits<T> low) {
    return sl_ulong(high) << sl_width<T> | low;
}

template <class T> sl_inline T sl_bitselect(T x, T y, T mask) {
    typedef sl_bits<T> bits;
    return sl_as<T>(bits(sl_as<bits>(x) ^ ((sl_as<bits>(x) ^ sl_as<bits>(y)) & sl_as<bits>(mask))));
}

template <class T, class Condition> sl_inline T sl_select(T x, T y, Condition c) {
    return c ? y : x;
}
