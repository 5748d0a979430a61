// What kernels can do besides computing.
#include <hip/hip_runtime.h>
// This must come second.
#include <hip/hip_cooperative_groups.h>

#include <cassert>

#include "check.h"

static int *pinned(size_t count) {
  int *words;
  OK(hipHostMalloc(&words, count * sizeof *words, hipHostMallocCoherent));
  std::fill_n(words, count, 0);
  return words;
}

constexpr int ITEMS = 96;
__device__ int *blocks[ITEMS];

__global__ void allocate() {
  int id = threadIdx.x, count = 1 + id * id;
  blocks[id] = static_cast<int *>(malloc(count * sizeof(int)));
  for (int index = 0; index < count; index++) blocks[id][index] = id;
}

__global__ void sum_and_free(int *sums) {
  int id = threadIdx.x;
  for (int index = 0; index <= id * id; index++) sums[id] += blocks[id][index];
  free(blocks[id]);
}

CASE(device_malloc) {
  int *sums = pinned(ITEMS);
  for (int round = 1; round <= 2; round++) {
    allocate<<<1, ITEMS>>>();
    sum_and_free<<<1, ITEMS>>>(sums);
    OK(hipDeviceSynchronize());
    for (int id = 0; id < ITEMS; id++) CHECK(sums[id] == round * id * (1 + id * id));
  }
}

// In each round every workgroup takes the value of the next, which has not even started unless all run at once.
__global__ void rotate(int *values, int rounds) {
  auto grid = cooperative_groups::this_grid();
  for (int round = 0; round < rounds; round++) {
    int taken = values[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = taken + 1;
    grid.sync();
  }
}

CASE(cooperative_launch) {
  int units, per_unit, size = 128, rounds = 3;
  OK(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, rotate, size, 0));
  int groups = per_unit * units, items = groups * size, *values = pinned(items);
  for (int index = 0; index < items; index++) values[index] = 10 * index;
  void *arguments[] = {&values, &rounds};
  OK(hipLaunchCooperativeKernel(reinterpret_cast<void *>(rotate), groups, size, arguments, 0, nullptr));
  OK(hipDeviceSynchronize());
  for (int index = 0; index < items; index++) CHECK(values[index] == 10 * ((index + rounds * size) % items) + rounds);
}

// The kernel makes the count odd, and waits for the host to make it even.
__global__ void rally(int *count, int end) {
  for (int seen = 0; seen < end; seen = __hip_atomic_load(count, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
    if (seen % 2 == 0) __hip_atomic_store(count, seen + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

CASE(kernel_waits_for_the_host) {
  int *count = pinned(1);
  rally<<<1, 1>>>(count, 20);
  while (hipStreamQuery(nullptr) == hipErrorNotReady)
    if (__atomic_load_n(count, __ATOMIC_ACQUIRE) % 2 == 1) __atomic_fetch_add(count, 1, __ATOMIC_RELEASE);
  CHECK(*count == 20);
}

extern "C" __global__ void insist(int limit) { assert(threadIdx.x < limit); }

CASE(failed_assertion) {
  insist<<<1, 4>>>(4);
  OK(hipDeviceSynchronize());
  puts("held");
  insist<<<1, 4>>>(3);
  OK(hipDeviceSynchronize());
}

constexpr int OVERRUN_LINE = __LINE__ + 3;
extern "C" __global__ void overrun(int *values, size_t index) {
  values[0] = 1;
  values[index] = 2;
}

CASE(store_past_the_end) {
  int *values;
  size_t count = 8 << 20;
  OK(hipMalloc(&values, count * sizeof *values));
  printf("device.hip:%d: write of unmapped address %p\n", OVERRUN_LINE, values + count + 3);
  printf("12 bytes after the mapping %p..%p\n", values, values + count);
  overrun<<<1, 1>>>(values, count + 3);
  OK(hipDeviceSynchronize());
}

extern "C" __global__ void hasty(int *values) {
  asm volatile("global_load_dword v9, %0, off\nglobal_store_dword %0, v9, off offset:4" ::"v"(values) : "v9", "memory");
}

CASE(missing_wait) {
  int *values = pinned(2);
  values[0] = 7;
  hasty<<<1, 1>>>(values);
  OK(hipDeviceSynchronize());
  CHECK(values[1] == 7);
}
