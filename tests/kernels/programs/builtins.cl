#include "check.h"

TEST(integers) {
    int one = opaque(1);
    CHECK(abs((char)(-128 * one)) == 128 && abs_diff(2u, UINT_MAX * one) == UINT_MAX - 2);
    CHECK(add_sat(INT_MAX, one) == INT_MAX && sub_sat((uchar)1, (uchar)2) == 0);
    CHECK(hadd(INT_MAX, INT_MAX * one) == INT_MAX && rhadd(one, 2) == 2);
    CHECK(clz((char)one) == 7 && clz(0L) == 64 && popcount((short)-one) == 16);
    CHECK(mul_hi(-one, 2) == -1 && mul_hi(ULONG_MAX, 4UL) == 3 && mad24(3, -4, one) == -11);
    CHECK(mad_sat(LONG_MAX, 2L * one, -5L) == LONG_MAX && mad_sat(-3, one, 1) == -2);
    CHECK(mad_sat((char)-100, (char)2, (char)one) == -128 && mad_sat(UINT_MAX, 1u, 1u) == UINT_MAX);
    CHECK(rotate((uchar)0x81, (uchar)9) == 3 && upsample((char)-1, (uchar)2) == -254);
    CHECK_ALL(clamp((int2)(-5, 5), 0, one) == (int2)(0, 1));
}

TEST(conversions) {
    float half_more = opaque(5) / 2.0f;
    CHECK(convert_int(half_more) == 2 && convert_int_rte(half_more) == 2);
    CHECK(convert_int_rtp(half_more) == 3 && convert_int_rtn(-half_more) == -3);
    CHECK_ALL(convert_uchar4_sat((float4)(-1, 300, 7.9f, 255)) == (uchar4)(0, 255, 7, 255));
    CHECK(convert_char_sat(200u) == 127 && convert_ulong_sat(-1) == 0);
    CHECK(convert_float_rtp(opaque(16777217)) == 16777218.0f);
    CHECK(convert_float_rtz(opaque(INT_MAX)) == 2147483520.0f);
    CHECK_ALL(as_uchar4(opaque(0x04030201)) == (uchar4)(1, 2, 3, 4));
    CHECK(as_float3((int4)(0x3f800000)).z == 1 && as_int(half_more > 0) == 1);
}

TEST(math) {
    float x = opaque(1) / 4.0f;
    CHECK_NEAR(sin(x), 0.24740396);
    CHECK_NEAR(tanpi(x) + acospi(x * 2), 4.0 / 3);
    CHECK_NEAR(rootn(-8 * x * 4, 3) * pown(x, -2) * powr(x, 0.5f), -16.0);
    CHECK_NEAR(native_exp2(x * 4) + rsqrt((double)x) + mad(x, x, 1.0f), 5.0625);
    float2 whole, part = fract((float2)(-x, 1 + x), &whole);
    CHECK_ALL((float4)(whole, part) == (float4)(-1, 1, 0.75f, 0.25f));
    int2 exponent;
    CHECK(frexp((float2)(x, 8), &exponent).x == 0.5f && exponent.y == 4 && ilogb(x) == -2);
    int quotient;
    CHECK(remquo(100 + x, 1.0f, &quotient) == x && quotient == 100);
    CHECK_ALL(ldexp((float2)(x), 2) == fmax((float2)(NAN, 0), 1.0f));
    CHECK(maxmag(x, -1.0f) == -1 && isnan(nan(1u)) && sign(-x) == -1 && step(x, 0.0f) == 0);
    CHECK_NEAR(smoothstep(0.0f, 0.5f, x) + mix(2.0f, 6.0f, x) + degrees(M_PI_F), 183.5);
}

TEST(geometry) {
    float3 v = (float3)(3, opaque(4), 0);
    CHECK(dot(v, v) == 25);
    CHECK_ALL(cross(v, (float3)(0, 0, 1)) == (float3)(4, -3, 0));
    CHECK_NEAR(length(v) + distance(v.x, v.y) + normalize(v).x, 6.6);
    CHECK_NEAR(length(v * 1e30f), 5e30);
    CHECK_NEAR(normalize(v * 1e-30f).y + fast_normalize(v).y * fast_length(v), 4.8);
}

TEST(loads_and_stores) {
    int data[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    CHECK_ALL(vload3(1, data + 1) == (int3)(4, 5, 6));
    vstore3((int3)(9), 1, data);
    CHECK(data[2] == 2 && data[5] == 9 && data[6] == 6);
    ushort bits[8] __attribute__((aligned(16))) = {0};
    half *halves = (half *)bits;
    vstore_half4((float4)(1, -2, 65520, 0x1p-24f) * opaque(1), 0, halves);
    CHECK_ALL(vload4(0, bits) == (ushort4)(0x3c00, 0xc000, 0x7c00, 1));
    vstore_half_rtp(1.0001f, 4, halves);
    vstore_half_rtz(1e9f, 5, halves);
    CHECK_ALL(vloada_half3(1, halves) == (float3)(1 + 0x1p-10f, 65504, 0));
    CHECK(vload_half(3, halves) == 0x1p-24f);
}
