// Built-ins that take a vector as a whole. Those that go lane by lane are generated.

template <class T> sl_inline int sl_any(T x) { return sl_top_bit(x); }
template <class T, int N> sl_inline int sl_any(sl_vector<T, N> v) {
    T merged = 0;
    for (int i = 0; i < N; ++i) merged |= v.s[i];
    return sl_top_bit(merged);
}

template <class T> sl_inline int sl_all(T x) { return sl_top_bit(x); }
template <class T, int N> sl_inline int sl_all(sl_vector<T, N> v) {
    T merged = v.s[0];
    for (int i = 1; i < N; ++i) merged &= v.s[i];
    return sl_top_bit(merged);
}

template <class T, int M, class Lane, int N>
sl_inline sl_vector<T, N> sl_shuffle(sl_vector<T, M> v, sl_vector<Lane, N> mask) {
    sl_vector<T, N> result;
    for (int i = 0; i < N; ++i) result.s[i] = v.s[mask.s[i] % M];
    return result;
}

template <class T, int M, class Lane, int N>
sl_inline sl_vector<T, N> sl_shuffle2(sl_vector<T, M> v, sl_vector<T, M> w,
                                      sl_vector<Lane, N> mask) {
    sl_vector<T, N> result;
    for (int i = 0; i < N; ++i) result.s[i] = (mask.s[i] & M ? w : v).s[mask.s[i] % M];
    return result;
}

template <class T> sl_inline T sl_dot(T x, T y) { return x * y; }
template <class T, int N> sl_inline T sl_dot(sl_vector<T, N> v, sl_vector<T, N> w) {
    T sum = v.s[0] * w.s[0];
    for (int i = 1; i < N; ++i) sum += v.s[i] * w.s[i];
    return sum;
}

template <class T, int N> sl_inline sl_vector<T, N> sl_cross(sl_vector<T, N> v, sl_vector<T, N> w) {
    return {{v.s[1] * w.s[2] - v.s[2] * w.s[1], v.s[2] * w.s[0] - v.s[0] * w.s[2],
             v.s[0] * w.s[1] - v.s[1] * w.s[0], 0}};
}

template <class T, int N> sl_inline sl_vector<T, N> sl_scaled(sl_vector<T, N> v, T factor) {
    for (int i = 0; i < N; ++i) v.s[i] *= factor;
    return v;
}

template <class T> sl_inline T sl_difference(T x, T y) { return x - y; }
template <class T, int N>
sl_inline sl_vector<T, N> sl_difference(sl_vector<T, N> v, sl_vector<T, N> w) {
    for (int i = 0; i < N; ++i) v.s[i] -= w.s[i];
    return v;
}

// A power of two to scale a vector by, so that a sum of its squares stays in range.
template <class T> sl_inline T sl_safe_scale(T squares) {
    const T tiny = sizeof(T) == 4 ? 0x1p-100 : 0x1p-900;
    if (squares < tiny) return sizeof(T) == 4 ? 0x1p100 : 0x1p600;
    return sl_isinf(squares) ? (sizeof(T) == 4 ? 0x1p-66 : 0x1p-514) : 1;
}

template <class T> sl_inline T sl_length(T x) { return fabs(x); }
template <class T, int N> sl_inline T sl_length(sl_vector<T, N> v) {
    T squares = sl_dot(v, v), scale = sl_safe_scale(squares);
    if (scale == 1) return sqrt(squares);
    v = sl_scaled(v, scale);
    return T(sqrt(sl_dot(v, v))) / scale;
}

template <class V> sl_inline auto sl_distance(V v, V w) { return sl_length(sl_difference(v, w)); }

template <class T> sl_inline T sl_normalize(T x) { return sl_isnan(x) ? x : sl_sign(x); }
template <class T, int N> sl_inline sl_vector<T, N> sl_normalize(sl_vector<T, N> v) {
    v = sl_scaled(v, sl_safe_scale(sl_dot(v, v)));
    if (sl_isinf(sl_dot(v, v)))  // the infinite lanes alone give the direction
        for (int i = 0; i < N; ++i) v.s[i] = copysign(T(sl_isinf(v.s[i])), v.s[i]);
    T squares = sl_dot(v, v);
    return squares == 0 ? v : sl_scaled(v, 1 / T(sqrt(squares)));
}

template <class V> sl_inline float sl_fast_length(V v) { return sqrtf(sl_dot(v, v)); }

template <class V> sl_inline float sl_fast_distance(V v, V w) {
    return sl_fast_length(sl_difference(v, w));
}

sl_inline float sl_fast_normalize(float x) { return sl_normalize(x); }
template <int N> sl_inline sl_vector<float, N> sl_fast_normalize(sl_vector<float, N> v) {
    float squares = sl_dot(v, v);
    return squares == 0 ? v : sl_scaled(v, rsqrtf(squares));
}
