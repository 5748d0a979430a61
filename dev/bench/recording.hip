// What recording for replay is measured on. It writes its figures to the file `results`.
//   copies           2 GiB of uploads from plain memory, of which every other one repeats the one before
//   pinned MIB       launches that are given this much pinned memory, which nothing changes
#include <hip/hip_runtime.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#define OK(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))

__global__ void nothing(char *) {}

static FILE *results = fopen("results", "w");

template <class Work>
static double median_ns(int times, Work work) {
  std::vector<double> all;
  while (times--) {
    auto began = std::chrono::steady_clock::now();
    work();
    all.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - began).count());
  }
  std::sort(all.begin(), all.end());
  return all[all.size() / 2];
}

// Floats with random mantissas, as a model's inputs are. They hardly compress.
static void copies(size_t bytes) {
  std::vector<float> host(bytes / sizeof(float));
  std::minstd_rand random;
  void *device;
  OK(hipMalloc(&device, bytes));
  for (size_t done = 0; done < size_t(2) << 30; done += 2 * bytes) {
    for (float &value : host) value = random() * 0x1p-30f - 1;
    for (int repeat = 0; repeat < 2; repeat++) OK(hipMemcpy(device, host.data(), bytes, hipMemcpyHostToDevice));
  }
}

static void pinned(size_t bytes) {
  char *memory = nullptr;
  if (bytes) {
    OK(hipHostMalloc(&memory, bytes));
    memset(memory, 1, bytes);
    std::vector<char> copy(memory, memory + bytes);
    volatile int order;
    fprintf(results, "memcmp_ns %f\n", median_ns(21, [&] { order = memcmp(memory, copy.data(), bytes); }));
  }
  fprintf(results, "launch_ns %f\n", median_ns(bytes ? 21 : 20001, [&] { nothing<<<1, 1>>>(memory); }));
  OK(hipDeviceSynchronize());
}

int main(int, char **argv) {
  strcmp(argv[1], "copies") ? pinned(size_t(atoi(argv[2])) << 20) : copies(64 << 20);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  fprintf(results, "peak_kib %ld\n", usage.ru_maxrss);
}
