// The program that `make bench` runs, traced and untraced.
//
//   workload calls|launches|lookups THREADS BURSTS COUNT PAUSE_MS
//
// Each thread does COUNT operations in each burst. Results go to the file `results`, since a peer may write to stdout,
// as lines of a name and a number.

#include <hip/hip_runtime.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                               \
  do {                                                            \
    if (hipError_t error = (call)) {                              \
      fprintf(stderr, "%s returned %d\n", #call, int(error));     \
      exit(1);                                                    \
    }                                                             \
  } while (0)

extern "C" __global__ void bench_kernel(char *, long) {}

constexpr size_t BUFFER_BYTES = 1 << 24;
static char *buffer;

// HIP 5.2 counts the callers of each function in one shared word, and two threads fighting over that would drown what
// a tracer adds. So the second thread calls another function of the same form.
static thread_local bool is_second;

static void calls(long count) {
  auto function = is_second ? hipDriverGetVersion : hipGetDevice;
  int value;
  for (long i = 0; i < count; i++) CHECK(function(&value));
}

// The wait is part of the burst, since a tracer may gather the GPU's times in it.
static void launches(long count) {
  for (long i = 0; i < count; i++) bench_kernel<<<1, 64>>>(buffer, i);
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
}

// A call with two addresses, one passed and one returned, that follow no pattern.
static void lookups(long count) {
  uint64_t random = 1;
  void *on_device;
  for (long i = 0; i < count; i++) {
    random = random * 6364136223846793005 + 1442695040888963407;
    CHECK(hipHostGetDevicePointer(&on_device, buffer + (random >> 32) % BUFFER_BYTES, 0));
  }
}

static double now_ns() {
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static double two_clock_reads_ns() {
  constexpr int PAIRS = 2000;
  double start = now_ns();
  for (int i = 0; i < PAIRS; i++) asm volatile("rdtsc; rdtsc" ::: "rax", "rdx");
  return (now_ns() - start) / PAIRS;
}

// Left to the scheduler, threads that wake together often share a processor, and never contend.
static void take_processor(int index) {
  cpu_set_t allowed, own;
  sched_getaffinity(0, sizeof allowed, &allowed);
  CPU_ZERO(&own);
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET(cpu, &allowed) && index-- == 0) CPU_SET(cpu, &own);
  if (CPU_COUNT(&own)) sched_setaffinity(0, sizeof own, &own);
}

static long peak_resident_kib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {}
  long kib = 0;
  status >> kib;
  return kib;
}

int main(int argc, char **argv) {
  if (argc != 6) return 2;
  std::string name = argv[1];
  auto operation = name == "calls" ? calls : name == "launches" ? launches : lookups;
  int threads = atoi(argv[2]), bursts = atoi(argv[3]), version;
  long count = atol(argv[4]);
  std::chrono::milliseconds pause(atoi(argv[5]));
  CHECK(hipRuntimeGetVersion(&version));
  CHECK(hipHostMalloc((void **)&buffer, BUFFER_BYTES, 0));
  // Loads the code and makes the queue.
  if (operation == launches) launches(1);

  std::vector<double> clocks(bursts), starts(bursts * threads), ends(bursts * threads);
  std::atomic<int> arrived{0};
  auto work = [&](int thread) {
    is_second = thread == 1;
    if (threads > 1) take_processor(thread);
    for (int burst = 0; burst < bursts; burst++) {
      std::this_thread::sleep_for(pause);
      if (thread == 0) clocks[burst] = two_clock_reads_ns();
      for (arrived++; arrived < threads * (burst + 1);) {}
      starts[burst * threads + thread] = now_ns();
      operation(count);
      ends[burst * threads + thread] = now_ns();
    }
  };
  std::vector<std::thread> others;
  for (int thread = 1; thread < threads; thread++) others.emplace_back(work, thread);
  work(0);
  for (std::thread &other : others) other.join();

  std::ofstream results("results");
  results << "version " << version << "\npeak_kib " << peak_resident_kib() << "\n";
  for (int burst = 0; burst < bursts; burst++) {
    // From the first start to the last end, so that threads gain nothing by taking turns.
    double *start = &starts[burst * threads], *end = &ends[burst * threads];
    double span = *std::max_element(end, end + threads) - *std::min_element(start, start + threads);
    results << "operation_ns " << span / count << "\nclock_ns " << clocks[burst] << "\n";
  }
  return results.flush() ? 0 : 1;
}
