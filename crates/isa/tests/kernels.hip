// Code for the compiler to turn into many kinds of instruction. It is disassembled, never run.
#include <hip/hip_runtime.h>

template <class T> __global__ void maths(T *data, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        T a = data[i], b = data[i + 1];
        data[i] = pow(a, b) + tan(a) / log1p(b) + erf(a) * fmod(a, b) + cbrt(a) - lgamma(b) + T(long(a) / (n + 1l));
    }
}
template __global__ void maths(float *, int);
template __global__ void maths(double *, int);

using Halves = _Float16 __attribute__((ext_vector_type(4)));
using Floats = float __attribute__((ext_vector_type(4)));

__global__ void small_types(Halves *halves, Floats *floats, unsigned char *bytes, short *shorts) {
    int i = threadIdx.x;
    Halves h = halves[i] * halves[i + 64].yxwz + Halves(2);
    halves[i] = h;
#ifdef __GFX9__
    floats[i] = __builtin_amdgcn_mfma_f32_16x16x16f16(h, h, floats[i] * floats[0].x, 1, 1, 2) + float(h.y) * 3.5f;
#endif
    shorts[i] = bytes[i] * (shorts[i + 1] >> 8) + ((int *)bytes)[i] / 65536 + __builtin_amdgcn_ds_swizzle(i, 0x41f);
    bytes[i] = __builtin_amdgcn_update_dpp(i, int(shorts[i]), 0x111, 0xe, 0xf, true) +
        __builtin_amdgcn_mov_dpp(i, 0x1b, 0xf, 0xf, false);
}

__attribute__((noinline)) __device__ long pick(long *values, int index) {
    return values[index] + atomicAdd((int *)values, 1);
}

__global__ void memory(long *data, int index) {
    __shared__ long shared[256];
    long own[40];
    for (int i = 0; i < 40; i++) own[i] = data[i * index];
    shared[threadIdx.x] = pick(own, index) + __shfl_xor(own[3], 1) + clock64();
    __syncthreads();
    atomicMax((unsigned *)shared, index);
    __threadfence_system();
    printf("%ld\n", pick(shared, index) + shared[threadIdx.x ^ 1] + shared[threadIdx.x + 64]);
}
