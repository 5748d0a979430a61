// Programs that launch kernels as frameworks do: from many threads, in graphs, and on streams that come and go.
#include <dlfcn.h>

#include <atomic>
#include <thread>

#include "kernels.h"

static int setting(const char *variable, int otherwise) { return getenv(variable) ? atoi(getenv(variable)) : otherwise; }

template <class Work>
static void in_threads(int count, Work work) {
  std::vector<std::thread> threads;
  for (int index = 0; index < count; index++) threads.emplace_back(work, index);
  for (auto &thread : threads) thread.join();
}

// Eight threads each launch a graph of KERNELS kernels, LAUNCHES times. A kernel's width is its thread's number plus one.
CASE(graphs_in_threads) {
  hipStream_t streams[8];
  hipGraphExec_t graphs[8];
  for (int index = 0; index < 8; index++) {
    hipGraph_t graph;
    OK(hipStreamCreateWithFlags(&streams[index], hipStreamNonBlocking));
    OK(hipStreamBeginCapture(streams[index], hipStreamCaptureModeRelaxed));
    for (int kernel = 0; kernel < setting("KERNELS", 2000); kernel++) nothing<<<1, index + 1, 0, streams[index]>>>();
    OK(hipStreamEndCapture(streams[index], &graph));
    OK(hipGraphInstantiate(&graphs[index], graph, nullptr, nullptr, 0));
  }
  in_threads(8, [&](int index) {
    for (int launch = 0; launch < setting("LAUNCHES", 10); launch++) OK(hipGraphLaunch(graphs[index], streams[index]));
    OK(hipStreamSynchronize(streams[index]));
  });
}

CASE(stream_per_thread) {
  std::atomic<int> done{0};
  in_threads(3, [&](int index) {
    for (int launch = 0; launch < 2; launch++) nothing<<<1, index + 1, 0, hipStreamPerThread>>>();
    OK(hipStreamSynchronize(hipStreamPerThread));
    for (done++; done < 3;) std::this_thread::yield();
  });
}

// Streams are made and destroyed until a handle has come back, and at least six times. It prints how many there were.
CASE(reused_handles) {
  unsigned *values = on_device(64);
  std::map<hipStream_t, int> handles;
  unsigned streams = 0;
  for (; streams < 6 || handles.size() == streams; streams++) {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    handles[stream]++;
    OK(hipMemsetAsync(values, 0, 256, stream));
    step<<<1, 64, 0, stream>>>(values, 64, streams + 1);
    OK(hipStreamSynchronize(stream));
    OK(hipStreamDestroy(stream));
    CHECK(download(values, 1)[0] == streams + 1);
  }
  printf("%u\n", streams);
}

// Six streams, large copies from pinned memory, and grids of three dimensions, with results that are checked.
CASE(streams_and_copies) {
  const unsigned count = 1 << 18;
  unsigned *host, *values = on_device(count);
  OK(hipHostMalloc(&host, 4 * count));
  for (unsigned index = 0; index < count; index++) host[index] = index;
  for (int round = 0; round < 6; round++) {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    const unsigned expected = host[99] * 3 + 5;
    OK(hipMemcpyAsync(values, host, 4 * count, hipMemcpyHostToDevice, stream));
    nothing<<<dim3(4, 3, 5), dim3(8, 2, 1), 0, stream>>>();
    step<<<4, 64, 0, stream>>>(values, 256, 5);
    OK(hipMemcpyAsync(host, values, 4 * count, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    CHECK(host[99] == expected);
  }
}

template <class... Arguments>
static hipError_t of_rocm_10(const char *name, Arguments... arguments) {
  return reinterpret_cast<hipError_t (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

CASE(new_calls) {
  hipStream_t stream;
  unsigned *values = on_device(64), given[64] = {7}, back[64];
  OK(of_rocm_10("hipExecutionCtxStreamCreate", &stream, nullptr, hipStreamNonBlocking, 0));
  OK(of_rocm_10("hipMemcpyWithAttributesAsync", values, given, sizeof given, nullptr, stream));
  step<<<1, 64, 0, stream>>>(values, 64, 3);
  OK(of_rocm_10("hipMemcpyWithAttributesAsync", back, values, sizeof back, nullptr, stream));
  OK(of_rocm_10("hipMemDiscardBatchAsync", nullptr, nullptr, size_t(0), 0ull, stream));
  OK(hipStreamSynchronize(stream));
  CHECK(back[0] == 7 * 3 + 3);
}
