// convert_T for one lane, and conversions to and from half.

enum sl_rounding { sl_rte, sl_rtz, sl_rtp, sl_rtn };

template <sl_rounding Mode, class T> sl_inline T sl_round_to_integer(T x) {
    return Mode == sl_rte ? rint(x) : Mode == sl_rtp ? ceil(x) : Mode == sl_rtn ? floor(x) : x;
}

// Takes the nearest value, and steps back if that lies on the wrong side of `x`.
template <class To, sl_rounding Mode, class From> sl_inline To sl_round_to_float(From x) {
    To nearest = To(x);
    if constexpr (Mode == sl_rte) return nearest;
    bool above, below;
    if constexpr (sl_is_float<From>) {
        above = nearest > x, below = nearest < x;
    } else if (nearest >= 2 * To(sl_highest<From> / 2 + 1)) {
        above = true, below = false;
    } else {
        above = From(nearest) > x, below = From(nearest) < x;
    }
    const To infinity = sl_infinity;
    const bool down = Mode == sl_rtn || (Mode == sl_rtz && x > 0);
    if (down ? above : below) return nextafter(nearest, down ? -infinity : infinity);
    return nearest;
}

template <class To, class From> sl_inline To sl_saturate(From x) {
    if constexpr (sl_is_float<From>) {
        if (x != x) return 0;
        if (x <= From(sl_lowest<To>)) return sl_lowest<To>;
        return x >= From(sl_highest<To>) ? sl_highest<To> : To(x);
    } else if (x < 0) {
        return (long long)x < (long long)sl_lowest<To> ? sl_lowest<To> : To(x);
    } else {
        return sl_ulong(x) > sl_ulong(sl_highest<To>) ? sl_highest<To> : To(x);
    }
}

template <class To, bool Saturate, sl_rounding Mode, class From> sl_inline To sl_convert(From x) {
    if constexpr (sl_is_float<To>) {
        return sl_round_to_float<To, Mode>(x);
    } else {
        if constexpr (sl_is_float<From>) x = sl_round_to_integer<Mode>(x);
        return Saturate ? sl_saturate<To>(x) : To(x);
    }
}

sl_inline float sl_from_half(sl_half h) {
    unsigned sign = unsigned(h.bits & 0x8000) << 16, size = h.bits & 0x7fff;
    if (size >= 0x7c00) return sl_as<float>(sign | 0x7f800000u | size << 13);
    if (size >= 0x0400) return sl_as<float>(sign | ((size << 13) + ((127 - 15) << 23)));
    return sl_as<float>(sign | sl_as<unsigned>(float(size) * 0x1p-24f));
}

// Counts the value in units of the last place of the half that it falls into, and rounds that
// count. A carry out of the fraction then raises the exponent by itself.
template <sl_rounding Mode, class T> sl_inline sl_half sl_to_half(T x) {
    const unsigned sign = sl_signbit(x) ? 0x8000 : 0, infinity = 0x7c00;
    const bool outward = Mode == (sign ? sl_rtn : sl_rtp);
    const T size = fabs(x);
    unsigned bits;
    if (!sl_isfinite(x)) {
        bits = sl_isnan(x) ? 0x7e00 : infinity;
    } else if (size >= 65536) {
        bits = Mode == sl_rte || outward ? infinity : infinity - 1;
    } else {
        int exponent = size < T(0x1p-14) ? -14 : ilogb(size);
        T units = ldexp(size, 10 - exponent);
        units = Mode == sl_rte ? rint(units) : outward ? ceil(units) : floor(units);
        bits = ((exponent + 14) << 10) + unsigned(units);
    }
    return {(unsigned short)(sign | bits)};
}
