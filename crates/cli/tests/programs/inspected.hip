// Kernels that are only looked at.
#include <hip/hip_runtime.h>

__device__ __attribute__((noinline)) float halve(float value) { return value / 2; }

__global__ void __launch_bounds__(128) tiled(float *out, const float *__restrict__ in, short shift) {
  __shared__ float tile[4000];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  if (shift > 0) out[threadIdx.x] = halve(tile[threadIdx.x + shift]);
}

extern "C" __global__ void __launch_bounds__(64) hungry() { asm volatile("" ::: "v99"); }

int main() {}
