// Integer arithmetic of every width, on the vector unit and on the scalar unit.
#include "prelude.h"

template <class T> FUNCTION T least(T a, T b) { return a < b ? a : b; }
template <class T> FUNCTION T most(T a, T b) { return a > b ? a : b; }

template <class U, class S> FUNCTION inline void arithmetic(const u64 *in, Out out) {
    constexpr int BITS = 8 * sizeof(U);
    U a = in[0], b = in[1], c = in[2], result;
    S x = a, y = b, z = c, signed_result;
    int shift = in[3] % BITS;
    out << U(a + b) << U(a - b) << U(u64(a) * b) << U(u64(a) * b + c) << U(a + b + c) << U(7 - a) << U((a ^ b) + c);
    out << U(a & b) << U(a | ~b) << U(~(a ^ b)) << U((a & b) | (~a & c)) << U(a | b | c) << U((a & b) | c);
    out << U(~(a & b));
    out << U(u64(a) << shift) << U(a >> shift) << S(x >> shift) << U((u64(a) << 3) + b) << U(u64(a + b) << shift);
    out << U(u64(a) << shift | a >> (-shift & (BITS - 1))) << U(a >> shift & 31) << U(a & ((U(1) << shift) - 1));
    out << least(a, b) << most(a, b) << least(x, y) << most(x, y) << least(least(x, y), z) << most(most(a, b), c);
    out << most(least(x, S(100)), S(-3)) << most(least(a, b), least(most(a, b), c)) << U(x < 0 ? U(0) - a : a);
    out << (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (x > y) + 16 * (x >= y) + 32 * (a != c) + 64 * (x < 1000);
    out << (x < y ? a : c) << (a >> 5 & 1 ? b : c) << U(a / 7) << S(x / 10) << S(x % 9);
    if (b != 0) out << U(a / b) << U(a % b);
    if (y != 0 && y != -1) out << S(x / y) << S(x % y);
    out << __builtin_add_overflow(a, b, &result) << __builtin_sub_overflow(x, y, &signed_result);
    out << __builtin_mul_overflow(a, b, &result) << U(a > b ? a - b : 0) << U(U(a + b) < a ? ~U(0) : a + b);
    out << __builtin_popcountll(a) << (a ? __builtin_clzll(a) : -1) << (a ? __builtin_ctzll(a) : -1);
}

KERNEL(bytes) { arithmetic<u8, i8>(in, out); }
KERNEL(shorts) { arithmetic<u16, i16>(in, out); }
KERNEL(words) { arithmetic<u32, i32>(in, out); }
KERNEL(longs) { arithmetic<u64, i64>(in, out); }
KERNEL(uniform_shorts) { arithmetic<u16, i16>(all, out); }
KERNEL(uniform_words) { arithmetic<u32, i32>(all, out); }
KERNEL(uniform_longs) { arithmetic<u64, i64>(all, out); }

FUNCTION inline u64 swapped(u64 value) {
#if defined(__GFX11__) && !defined(__OPTIMIZE__)
    // LLVM 22 miscompiles the builtin here: it moves only the low half of each word, with v_mov_b16.
    return u64(__builtin_bswap32(value)) << 32 | __builtin_bswap32(value >> 32);
#else
    return __builtin_bswap64(value);
#endif
}

FUNCTION inline void mixed_widths(const u64 *in, Out out) {
    u32 a = in[0], b = in[1], c = in[2];
    auto i24 = [](u32 value) { return i64(i32(value << 8) >> 8); };
    auto byte = [](u32 value, int index) { return value >> 8 * index & 255; };
    out << u64(a) * b + in[2] << u64(i64(i32(a)) * i32(b)) + in[2] << u32(u64(a) * b >> 32);
    out << (i64(i32(a)) * i32(b) >> 32);
    out << (a & 0xffffff) * (b & 0xffffff) + c << u64(a & 0xffffff) * (b & 0xffffff) << i24(a) * i24(b);
    out << u32(i24(a) * i24(b) + c);
    out << u64((unsigned __int128)in[0] * in[1] >> 64) << u64(((unsigned __int128)in[0] << 64 | in[1]) >> (c & 127));
    out << __builtin_bswap32(a) << swapped(in[0]) << __builtin_bitreverse32(a);
    out << __builtin_bitreverse64(in[1]);
    out << (byte(a, 3) | byte(b, 0) << 8 | byte(a, 1) << 24) << byte(a, 1) * byte(b, 2) + byte(c, 3);
    out << (a >> 16) + i8(b >> 8);
    out << (i32(a << 7) >> 20) << (i64(in[0] << 9) >> 40) << i16(a) * i16(b >> 16) << (a >> 16 | b << 16);
    out << __builtin_clrsb(a);
    u32 dot = c, signed_dot = c;
    for (int i = 0; i < 4; i++) dot += byte(a, i) * byte(b, i), signed_dot += i8(byte(a, i)) * i8(byte(b, i));
    out << dot << signed_dot << most(a, b) - least(a, b) + c << (a | 1u << (b & 31)) << (in[0] & ~(u64(1) << (b & 63)));
}

KERNEL(widths) { mixed_widths(in, out); }
KERNEL(uniform_widths) { mixed_widths(all, out); }

KERNEL(packed_shorts) {
    using U = u16 __attribute__((ext_vector_type(2)));
    using S = i16 __attribute__((ext_vector_type(2)));
    U a = as<U>(in[0]), b = as<U>(in[1]), c = as<U>(in[2]), shift = c & u16(15);
    S x = as<S>(a), y = as<S>(b);
    out << as<u32>(a + b) << as<u32>(a - b.yx) << as<u32>(a.xx * b + c.yy) << as<u32>(a + u16(3));
    out << as<u32>(a * U{2, 900});
    out << as<u32>(a << shift) << as<u32>(a >> shift) << as<u32>(x >> as<S>(shift)) << as<u32>(x + i16(-5));
    out << as<u32>(__builtin_elementwise_min(a, b)) << as<u32>(__builtin_elementwise_max(a, b));
    out << as<u32>(__builtin_elementwise_min(x, y)) << as<u32>(__builtin_elementwise_max(x, y));
    out << as<u32>(__builtin_elementwise_add_sat(a, b)) << as<u32>(__builtin_elementwise_sub_sat(a, b));
    out << as<u32>(__builtin_elementwise_add_sat(x, y)) << as<u32>(__builtin_elementwise_sub_sat(x, y));
    out << __builtin_elementwise_add_sat(i32(in[0]), i32(in[1]));
    out << __builtin_elementwise_sub_sat(i32(in[0]), i32(in[1]));
}
