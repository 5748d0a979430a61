// Treats queues as rocprofiler-sdk does while torch.profiler runs, and prints the kernels that it saw and their total time.
//
// STAND_IN_SDK=older makes intercept queues and never destroys a queue. `newer` keeps a copy of each write index in their
// place, unless ROCPROFILER_QUEUE_INTERPOSITION=0, and `stubborn` does so whatever that variable says.
// As a tool it hooks the tables when its turn comes. With STAND_IN_OFFER=1 it plays AMD's build of the runtime at that
// point, which offers the tables to rocprofiler-register, and it plays that library too.
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "tables.h"

static Table core, amd;
static bool interposes;
static std::mutex mutex;
static auto &shadows = *new std::map<const hsa_queue_t *, uint64_t>;
static std::atomic<long> running, kernels, nanoseconds;

struct Kernel {
  hsa_agent_t agent;
  hsa_signal_t done;
};

static bool on_done(hsa_signal_value_t, void *data) {
  Kernel *kernel = static_cast<Kernel *>(data);
  uint64_t times[2];
  REQUIRE(!call(slot(amd, GET_DISPATCH_TIME), kernel->agent, kernel->done, times));
  kernels++, nanoseconds += times[1] - times[0];
  call(slot(core, SIGNAL_DESTROY), kernel->done);
  delete kernel;
  running--;
  return false;
}

// A kernel gets a signal of the tool's, which counts down from 0, and a barrier after it gets the program's.
static void on_packets(const Packet *packets, uint64_t count, uint64_t, void *agent, Writer write) {
  std::vector<Packet> all;
  for (Packet packet : std::vector<Packet>(packets, packets + count)) {
    Packet barrier = {HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER};
    if ((packet.header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
      barrier.completion_signal = packet.completion_signal;
      REQUIRE(!call(slot(core, SIGNAL_CREATE), int64_t(0), 0u, nullptr, &packet.completion_signal));
      Kernel *kernel = new Kernel{{uint64_t(agent)}, packet.completion_signal};
      running++;
      REQUIRE(!call(slot(amd, SIGNAL_ASYNC_HANDLER), kernel->done, HSA_SIGNAL_CONDITION_EQ, int64_t(-1), on_done, kernel));
    }
    all.push_back(packet);
    if (barrier.completion_signal.handle) all.push_back(barrier);
  }
  write(all.data(), all.size());
}

static hsa_status_t create(hsa_agent_t agent, uint32_t size, uint32_t type, ErrorCallback on_error, void *data,
                           uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
  if (interposes) return call(slot(core, QUEUE_CREATE), agent, size, type, on_error, data, scratch, lds, queue);
  REQUIRE(!call(slot(amd, INTERCEPT_CREATE), agent, size, type, on_error, data, scratch, lds, queue));
  REQUIRE(!call(slot(amd, SET_PROFILER_ENABLED), *queue, 1));
  return call(slot(amd, INTERCEPT_REGISTER), *queue, on_packets, agent.handle);
}

// Each queue is replaced by an intercept queue, which has neither its priority nor its CU mask.
static hsa_status_t create_described(hsa_agent_t agent, QueueDescriptor *all, uint32_t count) {
  hsa_status_t status = call(slot(amd, AMD_QUEUE_CREATE), agent, all, count);
  for (QueueDescriptor *it = all; it < all + count; it++) {
    if (!it->queue || it->engine != 0 || interposes) continue;
    call(slot(core, QUEUE_DESTROY), it->queue);
    create(agent, it->bytes / 64, it->type, it->on_error, it->error_data, it->private_size, UINT32_MAX, &it->queue);
  }
  return status;
}

// Any queue is adopted at its first reservation.
static uint64_t reserve(const hsa_queue_t *queue, uint64_t count) {
  std::lock_guard<std::mutex> held(mutex);
  uint64_t &shadow = shadows.emplace(queue, reinterpret_cast<const amd_queue_t *>(queue)->write_dispatch_id).first->second;
  return (shadow += count) - count;
}

// The copy of the index is published only for a signal of the doorbell kind, which that of an intercept queue is not.
static void store(hsa_signal_t signal, int64_t value) {
  const amd_signal_t *block = reinterpret_cast<amd_signal_t *>(signal.handle);
  if (block->kind == AMD_SIGNAL_KIND_DOORBELL) {
    std::lock_guard<std::mutex> held(mutex);
    auto shadow = shadows.find(&block->queue_ptr->hsa_queue);
    if (shadow != shadows.end()) block->queue_ptr->write_dispatch_id = shadow->second;
  }
  call(slot(core, SIGNAL_STORE, 1), signal, value);
}

// To trace HSA's calls, the SDK puts a function of its own into every slot. Here each only jumps to what was there.
static void wrap_every_slot(Table &table) {
  char *code = static_cast<char *>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (int index = 0; index < table.count(); index++, code += 16) {
    memcpy(code, "\xff\x25\0\0\0\0", 6);  // jmp [rip]
    memcpy(code + 6, &table.slots[index], 8);
    table.slots[index] = code;
  }
}

static void hook(Root *root) {
  copy_table(core, *root->core), copy_table(amd, *root->amd);
  interposes = is_set("STAND_IN_SDK", "stubborn") ||
               (is_set("STAND_IN_SDK", "newer") && !is_set("ROCPROFILER_QUEUE_INTERPOSITION", "0"));
  put(slot(*root->core, QUEUE_CREATE), create);
  put(slot(*root->core, QUEUE_DESTROY), [](hsa_queue_t *) { return HSA_STATUS_SUCCESS; });
  if (amd.count() > AMD_QUEUE_CREATE) put(slot(*root->amd, AMD_QUEUE_CREATE), create_described);
  for (int variant = 0; interposes && variant < 4; variant++) {
    put(slot(*root->core, ADD_WRITE_INDEX, variant), reserve);
    put(slot(*root->core, SIGNAL_STORE, variant % 2), store);
  }
  if (getenv("STAND_IN_TRACES_HSA")) wrap_every_slot(*root->core), wrap_every_slot(*root->amd);
  atexit([] {
    for (int waited = 0; running > 0 && waited < 60000; waited++) usleep(1000);
    printf("sdk saw %ld kernels in %ld ns\n", kernels.load(), nanoseconds.load());
  });
}

extern "C" {

int rocprofiler_register_library_api_table(const char *name, uint32_t (*)(), uint32_t, void **tables, uint64_t, uint64_t *) {
  REQUIRE(!strcmp(name, "hsa"));
  hook(static_cast<Root *>(tables[0]));
  return 0;
}

bool OnLoad(Root *root, uint64_t, uint64_t, const char *const *) {
  if (!getenv("STAND_IN_OFFER")) return hook(root), true;
  void *table = root;
  uint64_t id;
  REQUIRE(!rocprofiler_register_library_api_table("hsa", [] { return 1u; }, 1, &table, 1, &id));
  return true;
}
}
