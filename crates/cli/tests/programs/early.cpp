// A library that calls HIP as it is loaded and as it is unloaded.
#include <hip/hip_runtime_api.h>

#include <cstdlib>

static struct Early {
  void *memory;
  Early() {
    if (hipMalloc(&memory, 12345) != hipSuccess) abort();
    // Under dlopen, this waits for the GPU with the dynamic linker's lock held.
    if (hipMemset(memory, 0, 12345) != hipSuccess || hipDeviceSynchronize() != hipSuccess) abort();
  }
  ~Early() {
    if (hipFree(memory) != hipSuccess) abort();
  }
} early;
