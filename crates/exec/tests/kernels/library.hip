// The device's maths library, which leans on the approximate and the helper instructions.
#include "prelude.h"

template <class T> FUNCTION inline void functions(const u64 *in, Out out) {
    T a = as<T>(in[0]), b = as<T>(in[1]);
    out << sqrt(a) << cbrt(a) << exp(a) << exp2(a) << expm1(a) << log(a) << log2(a) << log10(a) << log1p(a);
    out << pow(a, b);
    out << sin(a) << cos(a) << tan(a) << asin(a) << acos(a) << atan(a) << atan2(a, b);
    out << sinh(a) << cosh(a) << tanh(a) << asinh(a) << erf(a) << hypot(a, b == b && a == a ? b : 1) << fmod(a, b);
    out << remainder(a, b);
}

KERNEL(library_f32) { functions<float>(in, out); }
KERNEL(library_f64) { functions<double>(in, out); }

KERNEL(library_f16) {
    f16 a = as<f16>(in[0]), b = as<f16>(in[1]);
#ifdef __HIP__
    out << f16(a / b) << __ocml_sqrt_f16(a) << __ocml_rsqrt_f16(a) << __ocml_exp2_f16(a) << __ocml_log2_f16(a);
#else
    out << f16(a / b) << f16(sqrtf(a)) << f16(1 / sqrtf(a)) << f16(exp2f(a)) << f16(log2f(a));
#endif
}
