// A program that is built with AddressSanitizer.
#include <hip/hip_runtime_api.h>

#include "check.h"

#ifdef OWN_DEFAULTS
extern "C" const char *__asan_default_options() { return "symbolize=1"; }
#endif

static int round_trip(int index) {
  int *there, *here = new int[16]{7}, back[16];
  OK(hipMalloc(&there, 64));
  OK(hipMemcpy(there, here, 64, hipMemcpyHostToDevice));
  OK(hipMemcpy(back, there, 64, hipMemcpyDeviceToHost));
  int sum = back[0] + here[index];
  delete[] here;
  return sum;
}

CASE(right) { printf("%d\n", round_trip(1)); }
CASE(overruns) { printf("%d\n", round_trip(16)); }
