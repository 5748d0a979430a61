// Programs on which a verdict is easy to get wrong. With WRONG, some kernels are.
#include <cmath>
#include <cstring>

#include "kernels.h"

#ifndef WRONG
#define WRONG 0
#endif

extern "C" __global__ void relu(float *out, const float *in) {
  float value = in[threadIdx.x];
  out[threadIdx.x] = WRONG || value > 0 ? value : 0;
}

extern "C" __global__ void number(int *out, int first) { out[threadIdx.x] = WRONG ? 123456789 : first + threadIdx.x; }
extern "C" __global__ void halve(float *values) { values[threadIdx.x] *= WRONG ? 0.500001f : 0.5f; }
extern "C" __global__ void settle(unsigned *left) {
  while (WRONG && __atomic_load_n(left, __ATOMIC_RELAXED) == 0) {}
}

__global__ void rank(float *scores, int *ranks) {
  scores[threadIdx.x] = 1;
  ranks[threadIdx.x] = threadIdx.x + WRONG;
}

// The right kernel leaves half of the zeroed output as it was.
static void run_relu(float *out) {
  float *in;
  OK(hipMallocManaged(&in, 1024));
  for (int at = 0; at < 256; at++) in[at] = at - 127.3f, out[at] = 0;
  relu<<<1, 256>>>(out, in);
  OK(hipDeviceSynchronize());
}

static float *managed(size_t count) {
  float *values;
  OK(hipMallocManaged(&values, count * 4));
  return values;
}

CASE(relu_managed) { run_relu(managed(256)); }
CASE(relu_pinned) { run_relu(reinterpret_cast<float *>(pinned(256))); }

// The result reaches the host by a copy between two allocations of which neither is the host's.
CASE(copied_to_managed) {
  unsigned *values = upload(counting(64));
  float *result = managed(64);
  launch_step(values, 64, 1);
  OK(hipMemcpy(result, values, 256, hipMemcpyDefault));
  OK(hipDeviceSynchronize());
}

CASE(integers) {
  int *values = on_device<int>(64);
  number<<<1, 64>>>(values, atoi(getenv("FIRST")));
  download(reinterpret_cast<unsigned *>(values), 64);
}

CASE(untyped_floats) {
  unsigned *values = upload(Words(64, 0x40400000));
  halve<<<1, 64>>>(reinterpret_cast<float *>(values));
  download(values, 64);
}

CASE(floats_beside_integers) {
  unsigned *both = on_device(128);
  rank<<<1, 64>>>(reinterpret_cast<float *>(both), reinterpret_cast<int *>(both + 64));
  download(both, 128);
}

CASE(nothing_read) {
  number<<<1, 64>>>(on_device<int>(64), 1);
  settle<<<1, 1>>>(on_device(1));
  OK(hipDeviceSynchronize());
}

__global__ void add_cached(float *values, const float *cache) { values[threadIdx.x] += cache[threadIdx.x] + 1; }
__global__ void scatter(float *values) { values[threadIdx.x] = 1, values[5 << 20] = 2; }

// It holds far more than its kernels touch.
CASE(large_pools) {
  float *values = on_device<float>(64), *cache = on_device<float>(512 << 20), *arena = on_device<float>(16 << 20);
  OK(hipMemcpy(cache, std::vector<float>(64, 2).data(), 256, hipMemcpyHostToDevice));
  add_cached<<<1, 64>>>(values, cache);
  add_cached<<<1, 64>>>(arena, values);
  scatter<<<1, 64>>>(arena);
  download(reinterpret_cast<unsigned *>(arena), 64);
}

// The call in the middle is about textures, and succeeds with none.
CASE(unsupported_call) {
  round_trip(64, 1);
  OK(hipDestroyTextureObject(nullptr));
  round_trip(64, 2);
}

__global__ void overrun(float *values) { values[threadIdx.x + 1000] = 1; }

CASE(overruns) {
  overrun<<<1, 64>>>(on_device<float>(1024));
  OK(hipDeviceSynchronize());
}

__global__ void mask(float *scores) { scores[threadIdx.x] = threadIdx.x < 32 ? 1 : -INFINITY; }
__global__ void exponential(float *scores) { scores[threadIdx.x] = __expf(scores[threadIdx.x]); }
__global__ void pass_on(float *to, const float *from) { to[threadIdx.x] = from[threadIdx.x] + 1; }
extern "C" __global__ void normalise(float *scores) { scores[threadIdx.x] /= scores[threadIdx.x]; }
extern "C" __global__ void pad(int *ids) { ids[threadIdx.x] = -1; }

// One word of its output has the very bits of the default NaN.
__global__ void quantise(void *blocks) {
  static_cast<unsigned *>(blocks)[threadIdx.x] = threadIdx.x == 100 ? 0x7fc00000 : (threadIdx.x + 1) * 2654435761u;
}

static float *healthy_model() {
  float *scores = on_device<float>(64);
  pad<<<1, 64>>>(on_device<int>(64));
  quantise<<<1, 256>>>(on_device(256));
  mask<<<1, 64>>>(scores);
  exponential<<<1, 64>>>(scores);
  return scores;
}

CASE(healthy) { download(reinterpret_cast<unsigned *>(healthy_model()), 64); }

CASE(zero_by_zero) {
  pass_on<<<1, 64>>>(on_device<float>(64), reinterpret_cast<float *>(upload(Words(64, 0x7fc00000))));
  float *scores = healthy_model();
  normalise<<<1, 64>>>(scores);
  pass_on<<<1, 64>>>(on_device<float>(64), scores);
  OK(hipDeviceSynchronize());
}

// Fills make HIP's own dispatches, which a replay does not number alike.
CASE(in_ranges) {
  auto push = reinterpret_cast<int (*)(const char *)>(dlsym(RTLD_DEFAULT, "roctxRangePushA"));
  auto pop = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "roctxRangePop"));
  float *scores = on_device<float>(1 << 16);
  push("model");
  for (int fill = 0; fill < 3; fill++) OK(hipMemset(scores, 0, 1 << 18));
  mask<<<1, 64>>>(scores);
  push("softmax");
  exponential<<<1, 64>>>(scores);
  pop();
  pass_on<<<2, 32>>>(scores + 64, scores);
  pop();
  launch_nothing(1);
  download(reinterpret_cast<unsigned *>(scores), 128);
}
