// Stands in for RCCL, which is too large for these tests. Like RCCL, it launches one kernel for each communicator when the
// outermost group ends, calls its own exports, and launches from a thread of its own if the communicator does not block.
// A rank tells the others of its progress by making files.
#include "rccl.h"

#include <unistd.h>

#include <atomic>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

struct ncclComm {
  std::string name;
  int rank, ranks, device;
  bool blocks;
  int issued, splits;
  std::atomic<int> status;
  // Stands for its state on the GPU, whose address is the first argument of its kernels.
  char *state;
};

struct Task {
  ncclComm_t comm;
  hipStream_t stream;
  unsigned *target;
  // The files that must exist before it may end.
  std::vector<std::string> awaited;
};

struct Targets {
  char *state;
  unsigned *words[8];
};

__global__ void ncclDevKernel_Generic(Targets targets, volatile int *go) {
  while (go && !*go) __builtin_amdgcn_s_sleep(127);
  for (unsigned *word : targets.words)
    if (word) ++*word;
}

static std::atomic<bool> is_aborted;
static thread_local int open_groups;
static thread_local std::vector<Task> tasks;

static std::vector<std::string> arrive(ncclComm_t comm, const std::string &what) {
  std::vector<std::string> all;
  for (int rank = 0; rank < comm->ranks; rank++) all.push_back("fabric." + comm->name + "." + what + "." + std::to_string(rank));
  std::ofstream(all[comm->rank]).put('\n');
  return all;
}

static void await(const std::vector<std::string> &files) {
  for (auto &file : files)
    while (!is_aborted && access(file.c_str(), F_OK) != 0) usleep(2000);
}

static void launch(std::vector<Task> own) {
  ncclComm_t comm = own[0].comm;
  Targets targets{comm->state};
  std::vector<std::string> awaited;
  for (size_t index = 0; index < own.size(); index++) {
    targets.words[index] = own[index].target;
    awaited.insert(awaited.end(), own[index].awaited.begin(), own[index].awaited.end());
  }
  int before, *go = nullptr;
  (void)hipGetDevice(&before), (void)hipSetDevice(comm->device);
  if (comm->ranks > 1) {
    (void)hipHostMalloc(&go, sizeof *go);
    *go = 0;
    std::thread([=] { await(awaited), __atomic_store_n(go, 1, __ATOMIC_RELEASE); }).detach();
  }
  ncclDevKernel_Generic<<<1, 1, 0, own[0].stream>>>(targets, go);
  (void)hipSetDevice(before);
  comm->status = ncclSuccess;
}

static int add(Task task) {
  ncclGroupStart();
  tasks.push_back(task);
  return ncclGroupEnd();
}

static int collective(void *receive, ncclComm_t comm, hipStream_t stream) {
  if (!receive) return ncclInvalidArgument;
  return add({comm, stream, static_cast<unsigned *>(receive), arrive(comm, std::to_string(++comm->issued))});
}

static ncclComm_t create(std::string name, int rank, int ranks, bool blocks) {
  int device;
  (void)hipGetDevice(&device);
  return new ncclComm{name, rank, ranks, device, blocks, 0, 0, {ncclSuccess}, new char};
}

extern "C" {
int ncclGroupStart() { return open_groups++, ncclSuccess; }

int ncclGroupEnd() {
  int status = ncclSuccess;
  for (open_groups--; open_groups == 0 && !tasks.empty();) {
    std::vector<Task> own, others;
    for (Task &task : tasks) (task.comm == tasks.back().comm ? own : others).push_back(task);
    tasks = others;
    if (own[0].comm->blocks) launch(own);
    else own[0].comm->status = status = ncclInProgress, std::thread([=] { usleep(5000), launch(own); }).detach();
  }
  return status;
}

int ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank) {
  *comm = create(std::string(id.internal) + id.internal[127], rank, ranks, true);
  return await(arrive(*comm, "init")), ncclSuccess;
}

int ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank, void *) {
  *comm = create(id.internal, rank, ranks, false);
  return ncclInProgress;
}

int ncclCommInitAll(ncclComm_t *comms, int count, const int *) {
  for (int rank = 0; rank < count; rank++) (comms[rank] = create("all", rank, count, true))->device = rank;
  return ncclSuccess;
}

int ncclCommSplit(ncclComm_t parent, int color, int, ncclComm_t *child, void *) {
  std::string name = parent->name + "-" + std::to_string(parent->splits++) + "-" + std::to_string(color);
  *child = create(name, parent->rank / 2, (parent->ranks + 1 - color) / 2, true);
  return ncclSuccess;
}

int ncclCommGetAsyncError(ncclComm_t comm, int *status) { return *status = comm->status, ncclSuccess; }
int ncclCommCount(ncclComm_t comm, int *count) { return *count = comm->ranks, ncclSuccess; }
int ncclCommUserRank(ncclComm_t comm, int *rank) { return *rank = comm->rank, ncclSuccess; }
int ncclCommCuDevice(ncclComm_t comm, int *device) { return *device = comm->device, ncclSuccess; }
// The kernels that wait for other ranks give up.
int ncclCommAbort(ncclComm_t) { return is_aborted = true, ncclSuccess; }
int ncclCommDestroy(ncclComm_t comm) { return delete comm, ncclSuccess; }

int ncclAllReduce(const void *, void *receive, size_t, int, int, ncclComm_t comm, hipStream_t stream) {
  return collective(receive, comm, stream);
}

int ncclAllGather(const void *, void *receive, size_t, int, ncclComm_t comm, hipStream_t stream) {
  return collective(receive, comm, stream);
}

int ncclSend(const void *, size_t, int, int, ncclComm_t comm, hipStream_t stream) { return add({comm, stream}); }

int ncclRecv(void *receive, size_t, int, int, ncclComm_t comm, hipStream_t stream) {
  return add({comm, stream, static_cast<unsigned *>(receive)});
}

int ncclAllToAll(const void *send, void *receive, size_t count, int type, ncclComm_t comm, hipStream_t stream) {
  ncclGroupStart();
  ncclSend(send, count, type, 0, comm, stream), ncclRecv(receive, count, type, 0, comm, stream);
  return ncclGroupEnd();
}
}
