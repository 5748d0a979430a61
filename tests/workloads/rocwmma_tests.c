// Preloaded into rocWMMA's tests.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
  uint32_t x, y, z;
} Size;
typedef int Launch(void *, Size, Size, void **, size_t, void *, void *, void *, int);

int hipDeviceSynchronize(void);
int hipEventRecord(void *event, void *stream);

// The tests fill and compare their matrices with kernels, so they pass on the null device. Only the product is launched
// through this call, and the control run leaves it out.
int hipExtLaunchKernel(void *kernel, Size grid, Size block, void **arguments, size_t lds, void *stream, void *start,
                       void *stop, int flags) {
  if (getenv("WITHOUT_PRODUCT")) return start ? hipEventRecord(start, stream) | hipEventRecord(stop, stream) : 0;
  Launch *launch = dlsym(RTLD_NEXT, "hipExtLaunchKernel");
  return launch(kernel, grid, block, arguments, lds, stream, start, stop, flags);
}

// For most types the tests take their expected result from rocBLAS, which would run on the same executor and has no code
// for gfx950. The rest of this file computes that result on the CPU instead, with rocBLAS's numbers for types.
enum { F16 = 150, F32, F64, I8 = 160, I32 = 162, BF16 = 168, NOT_TRANSPOSED = 111 };

typedef union {
  float value;
  uint32_t bits;
} Single;

static double load(const void *from, int type, size_t at) {
  switch (type) {
    case F16: return ((const _Float16 *)from)[at];
    case F32: return ((const float *)from)[at];
    case F64: return ((const double *)from)[at];
    case I8: return ((const int8_t *)from)[at];
    case I32: return ((const int32_t *)from)[at];
    case BF16: return (Single){.bits = (uint32_t)((const uint16_t *)from)[at] << 16}.value;
    default: abort();
  }
}

static void store(void *to, int type, size_t at, double value) {
  uint32_t bits = (Single){.value = value}.bits;
  switch (type) {
    case F16: ((_Float16 *)to)[at] = value; break;
    case F32: ((float *)to)[at] = value; break;
    case F64: ((double *)to)[at] = value; break;
    case I32: ((int32_t *)to)[at] = value; break;
    case BF16: ((uint16_t *)to)[at] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16; break;
    default: abort();
  }
}

int rocblas_create_handle(void **handle) { return *handle = handle, 0; }
int rocblas_destroy_handle(void *handle) { return 0; }

// The virtual GPU has a large BAR, so the CPU reaches its memory.
int rocblas_gemm_ex(void *handle, int order_a, int order_b, int m, int n, int k, const void *alpha, const void *a,
                    int type_a, int lda, const void *b, int type_b, int ldb, const void *beta, const void *c, int type_c,
                    int ldc, void *d, int type_d, int ldd, int type_of_sum) {
  hipDeviceSynchronize();
  for (size_t column = 0; column < n; column++) {
    for (size_t row = 0; row < m; row++) {
      double sum = 0;
      for (size_t step = 0; step < k; step++) {
        sum += load(a, type_a, order_a == NOT_TRANSPOSED ? row + step * lda : step + row * lda) *
               load(b, type_b, order_b == NOT_TRANSPOSED ? step + column * ldb : column + step * ldb);
      }
      double addend = load(beta, type_of_sum, 0) * load(c, type_c, row + column * ldc);
      store(d, type_d, row + column * ldd, load(alpha, type_of_sum, 0) * sum + addend);
    }
  }
  return 0;
}
