// The ranks of small jobs, on the stand-in for RCCL. Each process takes its rank from RANK.
#include <unistd.h>

#include <cstring>

#include "kernels.h"
#include "stand_ins/rccl.h"

static const int RANKS = 3;

static int own_rank() { return atoi(getenv("RANK") ?: "0"); }

template <class... Arguments>
void roctx(const char *name, Arguments... arguments) {
  reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

// Ids that differ only in their last byte.
static ncclComm_t join(int rank, int ranks, char last = 'a') {
  ncclUniqueId id{"job"};
  id.internal[127] = last;
  ncclComm_t comm;
  OK(ncclCommInitRank(&comm, ranks, id, rank));
  return comm;
}

static int all_reduce(unsigned *word, ncclComm_t comm, hipStream_t stream, size_t count = 256) {
  return ncclAllReduce(word, word, count, ncclFloat32, ncclSum, comm, stream);
}

static void expect(unsigned *word, unsigned operations) {
  OK(hipDeviceSynchronize());
  CHECK(download(word, 1)[0] == operations);
}

// The even ranks and the odd one issue different numbers of collectives, and pass data along a pipeline.
CASE(groups) {
  int rank = own_rank();
  ncclComm_t world = join(rank, RANKS), twin = join(rank, RANKS, 'b'), half;
  hipStream_t stream = new_stream();
  unsigned *word = upload({0});
  OK(ncclCommSplit(world, rank % 2, rank, &half, nullptr));
  for (int round = 0; round < 2; round++) {
    for (int layer = 0; layer <= rank % 2; layer++) OK(ncclAllGather(word, word, 100, ncclFloat16, half, stream));
    OK(ncclGroupStart());
    if (rank > 0) OK(ncclRecv(word, 16, ncclFloat32, rank - 1, world, stream));
    if (rank + 1 < RANKS) OK(ncclSend(word, 16, ncclFloat32, rank + 1, world, stream));
    OK(ncclGroupEnd());
    OK(all_reduce(word, world, stream));
  }
  OK(ncclAllToAll(word, word, 10, ncclFloat32, twin, stream));
  expect(word, 1 + 2 * (2 + rank % 2 + (rank > 0)));
}

// Both GPUs use the null stream. Each gets one kernel for the two collectives of the nested groups.
CASE(devices) {
  ncclComm_t comms[2];
  unsigned *words[2];
  OK(ncclCommInitAll(comms, 2, nullptr));
  for (int device : {0, 1}) OK(hipSetDevice(device)), words[device] = upload({0});
  OK(ncclGroupStart());
  for (size_t count : {256, 768}) {
    OK(ncclGroupStart());
    for (int device : {0, 1}) OK(all_reduce(words[device], comms[device], nullptr, count));
    OK(ncclGroupEnd());
  }
  OK(ncclGroupEnd());
  for (int device : {0, 1}) OK(hipSetDevice(device)), expect(words[device], 2);
}

// One group gives two communicators work on the same GPU and stream.
CASE(two_communicators) {
  ncclComm_t first = join(0, 1), second = join(0, 1, 'b');
  unsigned *word = upload({0});
  for (int round = 0; round < 2; round++) {
    OK(ncclGroupStart());
    OK(all_reduce(word, first, nullptr, 1));
    OK(all_reduce(word, second, nullptr, 2));
    OK(all_reduce(word, first, nullptr, 3));
    OK(ncclGroupEnd());
  }
  expect(word, 6);
}

// Tracing begins after the communicator was made, two collectives have run, and a third was captured into a graph.
CASE(late) {
  ncclComm_t comm = join(0, 1);
  hipStream_t stream = new_stream();
  unsigned *word = upload({0});
  hipGraph_t graph;
  hipGraphExec_t executable;
  OK(all_reduce(word, comm, stream));
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  nothing<<<1, 1, 0, stream>>>();
  OK(ncclAllGather(word, word, 4, ncclFloat32, comm, stream));
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(executable, stream));
  expect(word, 2);
  roctx("roctxProfilerResume", 0L);
  CHECK(all_reduce(nullptr, comm, stream) == ncclInvalidArgument);
  OK(all_reduce(word, comm, stream));
  for (int launch = 0; launch < 2; launch++) OK(hipGraphLaunch(executable, stream));
  expect(word, 5);
}

CASE(not_blocking) {
  ncclComm_t comm;
  hipStream_t stream = new_stream();
  unsigned *word = upload({0});
  CHECK(ncclCommInitRankConfig(&comm, 1, {"job"}, 0, &comm) == ncclInProgress);
  for (int round = 0; round < 2; round++) {
    int status = all_reduce(word, comm, stream);
    CHECK(status == ncclInProgress);
    nothing<<<1, 1, 0, stream>>>();
    while (status == ncclInProgress) OK(ncclCommGetAsyncError(comm, &status));
  }
  expect(word, 2);
}

// Rank 1 never joins the fourth collective. The rank in PAUSING turns its tracing off before the third.
template <class Collective>
static void hang(Collective collective) {
  printf("%d\n", getpid());
  for (int round = 0; round < 5; round++) {
    roctx("roctxRangePushA", ("step " + std::to_string(round)).c_str());
    if (round == 2 && own_rank() == atoi(getenv("PAUSING") ?: "-1")) roctx("roctxProfilerPause", 0L);
    nothing<<<1, 1>>>();
    if (round == 3 && own_rank() == 1) OK(hipDeviceSynchronize()), pause();
    collective(round);
    nothing<<<1, 1>>>();
    OK(hipDeviceSynchronize());
    roctx("roctxRangePop");
  }
}

// The ranks are in another order in the communicator that hangs, and do not run as many collectives.
CASE(missing_rank) {
  int rank = own_rank();
  ncclComm_t world = join(RANKS - 1 - (rank + 1) % RANKS, RANKS), half;
  unsigned *word = upload({0});
  OK(ncclCommSplit(world, (RANKS - 1 - (rank + 1) % RANKS) % 2, 0, &half, nullptr));
  for (int extra = 0; rank != 0 && extra < 2; extra++) OK(all_reduce(word, half, nullptr));
  hang([&](int) { OK(all_reduce(word, world, nullptr)); });
}

// Rank 1 leaves before the second collective. The others wait in it with another stream busy, and then give up.
CASE(watchdog) {
  ncclComm_t world = join(own_rank(), RANKS);
  hipStream_t stream = new_stream(), side = new_stream();
  unsigned *word = upload({0});
  OK(all_reduce(word, world, stream));
  expect(word, 1);
  if (own_rank() == 1) return;
  OK(all_reduce(word, world, stream));
  while (access("abort", F_OK) != 0) {
    nothing<<<1, 1, 0, side>>>();
    OK(hipStreamSynchronize(side));
    usleep(50000);
  }
  OK(ncclCommAbort(world));
  OK(hipDeviceSynchronize());
}

__global__ void ncclDevKernel_bare(volatile int *go) {
  while (!*go) __builtin_amdgcn_s_sleep(127);
}

// Only the name of a kernel shows that it is a collective.
CASE(missing_kernel) {
  int *go;
  OK(hipHostMalloc(&go, sizeof *go));
  hang([&](int round) { *go = round != 3, ncclDevKernel_bare<<<1, 1>>>(go); });
}

CASE(missing_at_the_start) {
  OK(hipFree(upload({0})));
  printf("%d\n", getpid());
  if (own_rank() == 1) pause();
  join(own_rank(), RANKS);
}

// Captures a graph with ranges, which has parallel branches of one kernel if `forks`, and launches a clone three times.
static void graph_with_ranges(bool forks) {
  hipStream_t stream = new_stream(), side = forks ? new_stream() : stream;
  unsigned *left = upload(Words(64)), *right = upload(Words(128));
  hipEvent_t forked, joined;
  hipGraph_t graph, clone;
  hipGraphExec_t executable;
  OK(hipEventCreate(&forked)), OK(hipEventCreate(&joined));
  roctx("roctxRangePushA", "set-up");
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  roctx("roctxRangePushA", "layer");
  nothing<<<1, 1, 0, stream>>>();
  if (forks) OK(hipEventRecord(forked, stream)), OK(hipStreamWaitEvent(side, forked, 0));
  roctx("roctxRangePushA", "mlp");
  OK(hipMemsetAsync(left, 0, 4, stream));
  step<<<1, 64, 0, stream>>>(left, 64, 1);
  roctx("roctxRangePop");
  roctx("roctxRangePushA", "attention");
  step<<<1, 128, 0, side>>>(right, 128, 1);
  step<<<2, 64, 0, side>>>(right, 128, 1);
  roctx("roctxRangePop");
  if (forks) OK(hipEventRecord(joined, side)), OK(hipStreamWaitEvent(stream, joined, 0));
  roctx("roctxRangePop");
  nothing<<<3, 1, 0, stream>>>();
  OK(hipStreamEndCapture(stream, &graph));
  roctx("roctxRangePop");
  if (forks) clone = graph;
  else OK(hipGraphClone(&clone, graph));
  OK(hipGraphInstantiate(&executable, clone, nullptr, nullptr, 0));
  roctx("roctxProfilerResume", 0L);
  for (int launch = 0; launch < 3; launch++) {
    roctx("roctxRangePushA", launch == 0 ? "layer" : "decode");
    OK(hipGraphLaunch(executable, stream));
    roctx("roctxRangePop");
    OK(hipStreamSynchronize(stream));
  }
  CHECK(download(left, 64)[63] == 13 && download(right, 128)[127] == 364);
}

CASE(chain) { graph_with_ranges(false); }
CASE(branches) { graph_with_ranges(true); }
