// Programs that do N of one thing, for measuring how the cost of recording and replay grows: CASE N [FILE].
#include <hip/hip_runtime.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#define OK(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))

__global__ void add_one(int *values) { values[threadIdx.x] += 1; }

constexpr size_t SMALL = 256;

static int *on_device(size_t bytes = SMALL) {
  int *values;
  OK(hipMalloc(&values, bytes));
  return values;
}

static int *pinned(size_t bytes) {
  int *values;
  OK(hipHostMalloc(&values, bytes));
  return static_cast<int *>(memset(values, 1, bytes));
}

static hipStream_t new_stream() {
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  return stream;
}

static void launch(int *values, long times = 1, hipStream_t stream = nullptr) {
  while (times--) add_one<<<1, 64, 0, stream>>>(values);
}

static void read_back(const int *values, hipStream_t stream = nullptr) {
  char host[SMALL];
  OK(hipMemcpyWithStream(host, values, SMALL, hipMemcpyDeviceToHost, stream));
}

static void compute(long launches, hipStream_t stream = nullptr) {
  int *values = on_device();
  launch(values, launches, stream);
  read_back(values, stream);
}

// The file has the kernels k0, k1 and so on.
static void from_modules(const std::string &name, long count, const char *path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> image{std::istreambuf_iterator<char>(file), {}};
  int *values = on_device();
  hipModule_t module;
  for (long index = 0; index < count; index++) {
    if (name != "kernels" || index == 0) OK(hipModuleLoadData(&module, image.data()));
    hipFunction_t function;
    OK(hipModuleGetFunction(&function, module, ("k" + std::to_string(name == "kernels" ? index : 0)).c_str()));
    void *arguments[] = {&values};
    OK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    if (name == "reloads") OK(hipDeviceSynchronize()), OK(hipModuleUnload(module));
  }
  read_back(values);
}

static void run(const std::string &name, long count, const char *path) {
  std::vector<int *> buffers(count);
  if (name == "launches") {
    compute(count);
  } else if (name == "allocations") {
    for (auto &buffer : buffers) buffer = on_device();
    for (long index = 0; index < count; index += 10) launch(buffers[index]);
    read_back(buffers[0]);
    for (auto buffer : buffers) OK(hipFree(buffer));
  } else if (name == "churn") {
    for (auto &buffer : buffers) launch(buffer = on_device()), read_back(buffer), OK(hipFree(buffer));
  } else if (name == "pins") {
    for (auto &buffer : buffers) buffer = pinned(SMALL);
    for (auto buffer : buffers) launch(buffer);
  } else if (name == "pin-churn") {
    int *values = on_device();
    for (auto &buffer : buffers) {
      OK(hipMemcpy(values, buffer = pinned(4096), SMALL, hipMemcpyHostToDevice));
      launch(values);
      OK(hipMemcpy(buffer, values, SMALL, hipMemcpyDeviceToHost));
      OK(hipHostFree(buffer));
    }
  } else if (name == "pinned-mib") {
    int *values = on_device();
    OK(hipMemcpy(values, pinned(count << 20), SMALL, hipMemcpyHostToDevice));
    launch(values, 1000);
    read_back(values);
  } else if (name == "managed-mib") {
    OK(hipMallocManaged(&buffers[0], count << 20));
    launch(static_cast<int *>(memset(buffers[0], 1, count << 20)), 20);
  } else if (name == "device-mib") {
    launch(buffers[0] = on_device(count << 20)), read_back(buffers[0]);
  } else if (name == "uploads") {
    std::vector<int> host(1 << 16);
    int *values = on_device(host.size() * sizeof(int));
    for (long round = 0; round < count; round++) {
      std::iota(host.begin(), host.end(), round);
      OK(hipMemcpy(values, host.data(), host.size() * sizeof(int), hipMemcpyHostToDevice));
      launch(values), read_back(values);
    }
  } else if (name == "streams") {
    for (auto &buffer : buffers) launch(buffer = on_device(), 5, new_stream());
    OK(hipDeviceSynchronize()), read_back(buffers[0]);
  } else if (name == "events") {
    int *values = on_device();
    std::vector<hipEvent_t> events(count);
    for (auto &event : events) OK(hipEventCreate(&event)), launch(values), OK(hipEventRecord(event, nullptr));
    read_back(values);
  } else if (name == "threads") {
    std::vector<std::thread> threads(count);
    for (auto &thread : threads) thread = std::thread([] { compute(20, new_stream()); });
    for (auto &thread : threads) thread.join();
  } else if (name == "short-threads") {
    int *values = on_device();
    while (count--) std::thread([=] { launch(values); }).join();
    read_back(values);
  } else if (name == "processes") {
    while (count--) fork() ? (void)wait(nullptr) : (compute(20), exit(0));
    return;
  } else if (name == "graph-nodes") {
    int *values = on_device();
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(values, count, stream);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int round = 0; round < 3; round++) OK(hipGraphLaunch(executable, stream));
    read_back(values, stream);
  } else {
    from_modules(name, count, path);
  }
  OK(hipDeviceSynchronize());
}

int main(int, char **argv) {
  run(argv[1], atol(argv[2]), argv[3]);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  fprintf(fopen("results", "w"), "peak_kib %ld\n", usage.ru_maxrss);
}
