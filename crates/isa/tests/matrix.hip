// Matrix products whose results are needed at once, so that the compiler must space them out. It is never run.
#include <hip/hip_runtime.h>

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

#define CHAIN(name, Source, Sum)                                                    \
    extern "C" __global__ void name(Source *a, Sum *c) {                            \
        Source x = a[threadIdx.x];                                                  \
        Sum sum = __builtin_amdgcn_mfma_##name(x, x, c[threadIdx.x], 0, 0, 0);      \
        c[threadIdx.x] = sum = __builtin_amdgcn_mfma_##name(x, x, sum, 0, 0, 0);    \
        __builtin_memcpy(&x, &sum, sizeof x);                                       \
        c[threadIdx.x + 64] = __builtin_amdgcn_mfma_##name(x, x, sum, 0, 0, 0) * 3; \
    }

using Halves = Vector<_Float16, 4>;
using Floats4 = Vector<float, 4>;
using Floats16 = Vector<float, 16>;
using Floats32 = Vector<float, 32>;
using Ints16 = Vector<int, 16>;
using Doubles4 = Vector<double, 4>;

CHAIN(f32_4x4x1f32, float, Floats4)
CHAIN(f32_16x16x4f32, float, Floats4)
CHAIN(f32_32x32x2f32, float, Floats16)
CHAIN(f32_4x4x4f16, Halves, Floats4)
CHAIN(f32_16x16x4f16, Halves, Floats16)
CHAIN(f32_16x16x16f16, Halves, Floats4)
CHAIN(f32_32x32x4f16, Halves, Floats32)
CHAIN(f32_32x32x8f16, Halves, Floats16)
CHAIN(i32_16x16x4i8, int, Ints16)
#ifdef __gfx950__
using Halves8 = Vector<_Float16, 8>;
CHAIN(f32_16x16x32_f16, Halves8, Floats4)
CHAIN(f32_32x32x16_f16, Halves8, Floats16)
#endif
#ifndef __gfx908__
CHAIN(f64_4x4x4f64, double, double)
CHAIN(f64_16x16x4f64, double, Doubles4)
#endif
