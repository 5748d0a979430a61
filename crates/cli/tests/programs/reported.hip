// Runs whose reports are known: ranges, failed calls, and a kernel that never ends.
#include <unistd.h>

#include <thread>

#include "kernels.h"

template <unsigned long Size>
__global__ void tile(float *values) {
  if (values) *values = Size;
}

extern "C" __global__ void spin(volatile unsigned *flags) {
  flags[1] = 1;
  __threadfence_system();
  while (!flags[0]) __builtin_amdgcn_s_sleep(100);
}

static void push(const char *message) { newer("roctxRangePushA", message); }
static void pop() { newer("roctxRangePop"); }

CASE(ranges) {
  push("copy");
  push("copy");
  tile<4096><<<1, 64>>>(nullptr);
  OK(hipDeviceSynchronize());
  pop();
  pop();
  push("tokenize");
  std::thread([] {
    launch_nothing(1);
    OK(hipDeviceSynchronize());
  }).join();
  pop();
}

CASE(failing) {
  nothing<<<1, 2048>>>();
  CHECK(hipGetLastError() != hipSuccess);
  for (int repeat = 0; repeat < 2; repeat++) CHECK(hipSetDevice(99) == hipErrorInvalidDevice);
  launch_nothing(1);
  OK(hipDeviceSynchronize());
}

// It leaves as soon as the kernel runs, as a job does that is killed in a hang.
CASE(hanging) {
  volatile unsigned *flags = pinned(2);
  flags[1] = 0;
  spin<<<1, 1>>>(flags);
  while (!flags[1]) (void)hipStreamQuery(nullptr), usleep(1000);
  _exit(0);
}
