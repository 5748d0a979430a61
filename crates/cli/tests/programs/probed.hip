// Kernels with planted faults, their mended twins, and kernels that reach their code object's data.
// A comment in capitals marks a line that a test expects in a report.
#include <hip/hip_runtime.h>

#include "check.h"

template <int STRIDE> __global__ void gather(const float *in, float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = in[i * STRIDE];  // STRIDE
  out[i] = value;
}

template <int PITCH> __global__ void column(float *out) {
  __shared__ float tile[64 * PITCH];
  tile[threadIdx.x * PITCH] = threadIdx.x;  // BANK
  __syncthreads();
  float value = tile[(63 - threadIdx.x) * PITCH];
  out[blockIdx.x * 64 + threadIdx.x] = value;
}

__global__ void fill(float *out, int last) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= last) out[i] = 1;  // OVERRUN
}

__global__ void few_lanes(float *out, int lanes) {
  float value = out[threadIdx.x];
  if (threadIdx.x < lanes) {
#pragma nounroll
    for (int pass = 0; pass < 100; pass++) value = value * value + 0.5f;  // DIVERGENT
  }
  out[threadIdx.x] = value;
}

__constant__ int factors[4] = {2, 3, 5, 7};
__device__ int total;
__device__ __attribute__((noinline)) int twice(int value) { return 2 * value; }
__device__ __attribute__((noinline)) int scaled(int value) { return factors[value % 4] * value; }
__device__ int (*operations[2])(int) = {twice, scaled};

__global__ void indirect() { atomicAdd(&total, operations[threadIdx.x % 2](threadIdx.x)); }

// 80 SGPRs leave a SIMD room for eight waves. With the probes' there is room for seven.
__global__ void crowded() { asm volatile("v_readfirstlane_b32 s69, v0" ::: "s69", "v0"); }

// The same, and each workgroup waits until all have started.
__global__ void persistent(int *started) {
  asm volatile("v_readfirstlane_b32 s69, v0" ::: "s69", "v0");
  if (threadIdx.x == 0) atomicAdd(started, 1);
  while (__atomic_load_n(started, __ATOMIC_RELAXED) < gridDim.x) __builtin_amdgcn_s_sleep(1);
}

// The first wave fills its chunk of records and needs another, while the other waves hold theirs at the barrier.
// All sleep first, so that the virtual GPU starts as many other workgroups as it can.
__global__ void rotate(int *out) {
  __shared__ volatile int values[1024];
#pragma nounroll
  for (int nap = 0; nap < 400; nap++) __builtin_amdgcn_s_sleep(1);
#pragma nounroll
  for (int pass = 0; pass < (threadIdx.x < 64 ? 40 : 1); pass++) values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = values[(threadIdx.x + 1) % blockDim.x];
}

// The host is asked for a block of this size while the kernel runs.
__global__ void take_block(float **block) { *block = static_cast<float *>(malloc(8192)), **block = 1; }
__global__ void free_block(float **block) { free(*block); }

static float *floats(int count) {
  float *memory;
  OK(hipMalloc(&memory, count * sizeof(float)));
  OK(hipMemset(memory, 0, count * sizeof(float)));
  return memory;
}

static float at(const float *memory) {
  float value;
  OK(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

template <bool FAULTY> static void three_faults() {
  float *in = floats(8192), *out = floats(1024), *odd = floats(1000);
  gather<FAULTY ? 8 : 1><<<4, 256>>>(in, out);
  column<FAULTY ? 32 : 33><<<16, 64>>>(out);
  fill<<<4, 256>>>(odd, FAULTY ? 1002 : 999);
  CHECK(at(out + 1) == 62 && at(odd + 999) == 1);
}

CASE(planted) { three_faults<true>(); }
CASE(mended) { three_faults<false>(); }

// The runtime cuts small allocations from one block, so neither of these faults.
CASE(strays) {
  float *first = floats(1024), *second = floats(1024), *freed = floats(256);
  CHECK(second == first + 1024);
  fill<<<5, 256>>>(first, 1024);
  fill<<<1, 256>>>(freed, 255);
  OK(hipFree(freed));
  fill<<<1, 256>>>(freed, 9);
  CHECK(at(second) == 1);
}

// The kernel's block takes the place of one that the host has freed, and is used once the kernel has freed it too.
CASE(heap) {
  float **block;
  OK(hipHostMalloc(&block, sizeof *block));
  // The heap is made at its first use.
  take_block<<<1, 1>>>(block);
  OK(hipDeviceSynchronize());
  float *kept = floats(2048), *freed = floats(2048);
  OK(hipFree(freed));
  take_block<<<1, 1>>>(block);
  free_block<<<1, 1>>>(block);
  OK(hipDeviceSynchronize());
  CHECK(*block == freed);
  fill<<<1, 64>>>(*block, 2);
  CHECK(at(kept) == 0);
}

CASE(cooperative) {
  int units;
  OK(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
  for (int waves : {7, 8})
    OK(hipLaunchCooperativeKernel(reinterpret_cast<void *>(crowded), units * waves, 256, nullptr, 0, nullptr));
  OK(hipDeviceSynchronize());
}

CASE(fills_the_gpu) {
  int units;
  OK(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
  for (int waves : {7, 8}) persistent<<<units * waves, 256>>>(reinterpret_cast<int *>(floats(1)));
  crowded<<<units * 8, 256>>>();
  OK(hipDeviceSynchronize());
}

CASE(fault) {
  float *out = floats(64);
  fill<<<1, 64>>>(out + (1 << 26), 4);
  at(out);
}

CASE(divergent) {
  float *out = floats(64);
  few_lanes<<<1, 64>>>(out, 8);
  CHECK(at(out) > 1);
}

CASE(globals) {
  indirect<<<2, 4>>>();
  int sum;
  OK(hipMemcpyFromSymbol(&sum, HIP_SYMBOL(total), sizeof sum));
  CHECK(sum == 2 * (0 + 3 + 4 + 21));
}

// More waves than the pool has chunks, from two streams at once.
CASE(large) {
  const int count = 1 << 19;
  float *in = floats(count), *out = floats(count), *other = floats(count);
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  OK(hipDeviceSynchronize());
  gather<1><<<count / 256, 256, 0, stream>>>(in, out);
  fill<<<count / 256, 256>>>(other, count);
  OK(hipDeviceSynchronize());
  CHECK(at(other + count - 1) == 1);
}

// Four kernels have workgroups of different widths, and each has twice the waves that the GPU holds. Recording waits
// for each launch, so they are the branches of one graph, which run in several queues at once.
CASE(barriers) {
  const int widths[] = {1024, 960, 705, 129}, waves = 512;
  auto workgroups = [&](int index) { return waves / ((widths[index] + 63) / 64); };
  int *outs[4];
  hipGraph_t graph;
  OK(hipGraphCreate(&graph, 0));
  for (int index = 0; index < 4; index++) {
    OK(hipHostMalloc(&outs[index], waves * 64 * sizeof(int)));
    void *arguments[] = {&outs[index]};
    hipKernelNodeParams launch = {};
    launch.func = reinterpret_cast<void *>(rotate), launch.kernelParams = arguments;
    launch.gridDim = workgroups(index), launch.blockDim = widths[index];
    hipGraphNode_t node;
    OK(hipGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  }
  hipGraphExec_t executable;
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(executable, nullptr));
  OK(hipDeviceSynchronize());
  for (int index = 0; index < 4; index++)
    for (int item = 0; item < workgroups(index) * widths[index]; item++)
      CHECK(outs[index][item] == (item + 1) % widths[index]);
}

// The program ends while its waves still wait for the host to read their records.
CASE(unfinished) {
  const int count = 1 << 17;
  fill<<<count / 256, 256>>>(floats(count), count - 1);
}
