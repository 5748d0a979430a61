// Compiled to a code object, which the other programs load as a module.
#include <hip/hip_runtime.h>

__device__ unsigned bias = 5;

extern "C" __global__ void biased(unsigned *values, char times, unsigned long add) {
  values[threadIdx.x] = values[threadIdx.x] * times + bias + add;
}
