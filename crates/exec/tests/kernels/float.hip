// Floating-point operations whose results IEEE 754 fixes exactly.
#include "prelude.h"

// C leaves open what fmin and fmax make of signalling NaNs and of zeros that differ in sign, and clang 15's
// round loses the sign of a zero.
template <class T> FUNCTION T tame(T value) { return value != value ? T(NAN) : value + T(0); }

template <class T> FUNCTION inline void exact(const u64 *in, Out &out) {
    T a = as<T>(in[0]), b = as<T>(in[1]), c = as<T>(in[2]);
    out << a + b << a - b << a * b << a / b << 1 / a << fma(a, b, c) << fma(-a, fabs(b), -c) << a * T(0.5) << T(4) - a;
    out << a * T(1.7) + T(0.3) << fma(a, T(3.25), b) << -fabs(a) * b << copysign(a, b) << (a < b ? -c : fabs(c));
    out << floor(a) << ceil(a) << trunc(a) << rint(a) << tame(round(a)) << ldexp(a, int(in[3] % 4400) - 2200);
    out << ldexp(a, int(in[3] % 64) - 32);
    out << fmin(tame(a), tame(b)) << fmax(tame(a), tame(b)) << fmax(fmax(tame(a), tame(b)), tame(c));
    out << fmin(fmax(tame(a * b), T(0)), T(1)) << fmin(fmax(tame(a), T(2)), T(4));
    out << (a < b) << (a <= b) << (a == b) << (a > b) << (a >= b) << (a != b) << !(a < b) << !(a >= c);
    out << (a < b || a > b);
    out << __builtin_isunordered(a, b) << bool(isnan(a)) << bool(isinf(a)) << bool(isfinite(a));
    out << __builtin_isnormal(a);
    int exponent = 0;
    out << (isfinite(a) ? frexp(a, &exponent) : a) << exponent;
    out << (fabs(a) < T(2e9) ? i32(a) : 0) << (a > 0 && a < T(4e9) ? u32(a) : 0);
    out << (fabs(a) < T(9e18) ? i64(a) : 0) << (a > 0 && a < T(1e19) ? u64(a) : 0);
    out << T(i32(in[0])) << T(u32(in[0])) << T(i64(in[0])) << T(in[0]) << T(u8(in[0] >> 8)) << T(i16(in[0] >> 16));
    out << float(a) << double(a) << f16(float(a) * 3 + 0.0f);
}

KERNEL(exact_f32) { exact<float>(in, out); }
KERNEL(exact_f64) { exact<double>(in, out); }
KERNEL(uniform_f32) { exact<float>(all, out); }

// Denormal quotients that lie at or beside a tie, which a division that rounded twice would get wrong.
template <class T> FUNCTION inline void near_ties(const u64 *in, Out out, T least, int digits) {
    T divisor = ldexp(1 + ldexp(T(in[0] % (u64(1) << (digits - 1))), 1 - digits), 10);
    T dividend = (T(in[1] % (u64(1) << (in[2] % digits))) + T(0.5)) * divisor * 0x1p30f * least;
    out << dividend / (divisor * 0x1p30f);
}

KERNEL(ties_f32) { near_ties<float>(in, out, 0x1p-149f, 24); }
KERNEL(ties_f64) { near_ties<double>(in, out, 0x1p-1074, 53); }

KERNEL(packed_f32) {
    using Pair = float __attribute__((ext_vector_type(2)));
    Pair a = as<Pair>(in[0]), b = as<Pair>(in[1]), c = as<Pair>(in[2]), uniform = as<Pair>(all[0]);
    Pair fused = {fmaf(a.x, b.x, -c.x), fmaf(a.y, b.x, -c.y)};
    Pair results[] = {a + b, a * b.yx, a - c.xx, a * 2.0f, a + 1.7f, a * uniform, a + uniform.yx, fused};
    for (Pair result : results) out << float(result.x) << float(result.y);
}

// A product and a sum of halves are exact, or nearly enough, in a double.
FUNCTION f16 fused(f16 a, f16 b, f16 c) {
#ifdef __HIP__
    return __builtin_fmaf16(a, b, c);
#else
    return f16(double(a) * double(b) + double(c));
#endif
}

KERNEL(exact_f16) {
    f16 a = as<f16>(in[0]), b = as<f16>(in[1] >> 16), c = as<f16>(in[2]);
    out << f16(a + b) << f16(a - b) << f16(a * b) << fused(a, b, c) << fused(-a, b, f16(1.5)) << f16(a * f16(0.5));
    out << f16(floorf(a)) << f16(ceilf(a)) << f16(truncf(a)) << f16(rintf(a)) << f16(fmaxf(tame(a), tame(b)));
    out << f16(fminf(tame(a), tame(b)));
    out << (a < b) << (a == b) << (a >= b) << (a != c) << !(a > b) << bool(isinf(float(a))) << float(b) << double(a);
    out << f16(i16(in[3])) << f16(u16(in[3])) << (fabsf(a) < 3e4f ? i16(a) : 0);
    out << (a > 0 && a < f16(6e4f) ? u16(a) : 0);
    out << fmaf(a, b, c) << fmaf(-float(a), fabsf(b), 0.3f) << f16(fmaf(a, 1.1f, c));

    using Pair = f16 __attribute__((ext_vector_type(2)));
    Pair x = as<Pair>(in[0]), y = as<Pair>(in[1]), z = as<Pair>(in[2]);
    Pair both = {fused(x.x, y.x, z.x), fused(x.y, y.y, z.y)}, narrowed = {f16(fmaf(x.x, 1.1f, y.y)),
        f16(fmaf(x.y, 1.1f, y.x))};
    Pair results[] = {x + y, x * y.yx, x - z.xx, x * f16(2), x + Pair{f16(0.3f), f16(-7)}, both, narrowed};
    for (Pair result : results) out << f16(result.x) << f16(result.y);
}
