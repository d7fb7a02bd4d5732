// Types, and the parts of OpenCL C that C++ has no syntax for.
// In all of these headers, blank lines decide what is emitted together: see library.py.

#define sl_inline static __device__ inline

typedef unsigned long long sl_ulong;

// Only ever stored, as on any device without cl_khr_fp16.
struct sl_half { unsigned short bits; };

template <class T, int N> struct alignas(sizeof(T) * (N == 3 ? 4 : N)) sl_vector {
    T s[N == 3 ? 4 : N];
};

// An element of an array in a packed struct.
template <class T> struct sl_packed { T value __attribute__((packed, aligned(1))); };

template <int Bytes> struct sl_bits_of_size;
template <> struct sl_bits_of_size<1> { typedef unsigned char type; };
template <> struct sl_bits_of_size<2> { typedef unsigned short type; };
template <> struct sl_bits_of_size<4> { typedef unsigned int type; };
template <> struct sl_bits_of_size<8> { typedef sl_ulong type; };
template <class T> using sl_bits = typename sl_bits_of_size<sizeof(T)>::type;

template <class T> struct sl_unqualified { typedef T type; };
template <class T> struct sl_unqualified<volatile T> { typedef T type; };
template <class T> using sl_plain = typename sl_unqualified<T>::type;

constexpr float sl_infinity = __builtin_bit_cast(float, 0x7f800000);

constexpr float sl_not_a_number = __builtin_bit_cast(float, 0x7fffffff);

template <class T> constexpr int sl_width = 8 * sizeof(T);

template <class T> constexpr bool sl_is_float = T(0.5) != T(0);

template <class T> constexpr bool sl_is_signed = T(-1) < T(0);

template <class T> constexpr T sl_highest = T(~0ULL >> (64 - sl_width<T> + sl_is_signed<T>));
template <class T> constexpr T sl_lowest = T(~sl_highest<T>);

template <class To, class From> sl_inline To sl_as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> sl_inline constexpr bool sl_top_bit(T x) {
    return sl_bits<T>(x) >> (sl_width<T> - 1);
}

// Initialises, arrays included, an object that had to be declared earlier.
template <class T> sl_inline T &sl_initialize(T &object, const sl_plain<T> &value) {
    memcpy((void *)&object, &value, sizeof object);
    return object;
}

template <int... Lanes, class T, int N>
sl_inline constexpr sl_vector<T, sizeof...(Lanes)> sl_swizzle(sl_vector<T, N> v) {
    return {{v.s[Lanes]...}};
}

// A place is what C++ cannot read or assign by itself. It has `get` and `set`.

template <class T, int... Lanes> struct sl_lanes_place {
    T *lanes;
    typedef sl_vector<sl_plain<T>, sizeof...(Lanes)> value_type;
    __device__ value_type get() const { return {{lanes[Lanes]...}}; }
    __device__ value_type set(value_type value) const {
        int next = 0;
        ((lanes[Lanes] = value.s[next++]), ...);
        return value;
    }
};
template <int... Lanes, class T> sl_inline sl_lanes_place<T, Lanes...> sl_lanes(T *lanes) {
    return {lanes};
}

template <class T> struct sl_volatile_place {
    typedef typename sl_bits_of_size<(alignof(T) < 4 ? alignof(T) : 4)>::type word;
    struct words { word at[sizeof(T) / sizeof(word)]; };
    volatile word *address;
    __device__ T get() const {
        words copy;
        for (unsigned i = 0; i < sizeof(T) / sizeof(word); ++i) copy.at[i] = address[i];
        return sl_as<T>(copy);
    }
    __device__ T set(T value) const {
        words copy = sl_as<words>(value);
        for (unsigned i = 0; i < sizeof(T) / sizeof(word); ++i) address[i] = copy.at[i];
        return value;
    }
};
template <class T> sl_inline sl_volatile_place<T> sl_volatile(const volatile T &object) {
    return {(volatile typename sl_volatile_place<T>::word *)&object};
}

template <class T> struct sl_whole_place {
    T &object;
    __device__ T get() const { return object; }
    __device__ T set(T value) const { return object = value; }
};
template <class T> sl_inline sl_whole_place<T> sl_whole(T &object) { return {object}; }

// Compound assignment, which finds its place only once. A postfix operator gives the old value.
template <auto Operator, bool Postfix, class Place, class Operand>
sl_inline auto sl_update(Place place, Operand operand) {
    auto before = place.get();
    auto after = place.set(Operator(before, operand));
    return Postfix ? before : after;
}

sl_inline bool sl_step_bool(bool value, int step) { return value + step; }
