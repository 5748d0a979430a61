// Packets and copies that HIP never sends, or does not show, straight through the HSA runtime.
#include <dirent.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <signal.h>
#include <time.h>

#include <cstring>
#include <fstream>

#include "check.h"

static hsa_agent_t cpu, gpu;
static hsa_signal_t queue_error;

static hsa_signal_t signal_of(hsa_signal_value_t value) {
  hsa_signal_t signal;
  OK(hsa_signal_create(value, 0, nullptr, &signal));
  return signal;
}

static void await(hsa_signal_t signal, hsa_signal_value_t value = 0) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != value) {}
}

static void start() {
  OK(hsa_init());
  OK(hsa_iterate_agents([](hsa_agent_t agent, void *) {
    hsa_device_type_t type;
    hsa_status_t status = hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    (type == HSA_DEVICE_TYPE_GPU ? gpu : cpu) = agent;
    return status;
  }, nullptr));
  queue_error = signal_of(0);
}

static hsa_queue_t *new_queue() {
  hsa_queue_t *queue;
  auto on_error = [](hsa_status_t status, hsa_queue_t *, void *) { hsa_signal_store_screlease(queue_error, status); };
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, on_error, nullptr, 0, 0, &queue));
  return queue;
}

struct Packet {
  uint64_t header, body[6];
  hsa_signal_t done;
};

static uint64_t place(hsa_queue_t *queue, const Packet &packet) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  Packet *slot = static_cast<Packet *>(queue->base_address) + index % queue->size;
  memcpy(slot->body, packet.body, sizeof packet.body);
  slot->done = packet.done;
  __atomic_store_n(&slot->header, packet.header, __ATOMIC_RELEASE);
  return index;
}

static hsa_signal_t submit(hsa_queue_t *queue, Packet packet) {
  packet.done = signal_of(1);
  hsa_signal_store_screlease(queue->doorbell_signal, place(queue, packet));
  return packet.done;
}

// Checks that a packet has not completed, once another queue has done a good deal of work.
static void check_pending(hsa_signal_t done) {
  hsa_queue_t *other = new_queue();
  for (int round = 0; round < 100; round++) await(submit(other, {HSA_PACKET_TYPE_BARRIER_AND}));
  OK(hsa_queue_destroy(other));
  CHECK(hsa_signal_load_scacquire(done) == 1);
}

CASE(barriers) {
  start();
  hsa_queue_t *queue = new_queue();
  hsa_signal_t first = signal_of(1), second = signal_of(1), third = signal_of(0x105);
  hsa_signal_t any = submit(queue, {HSA_PACKET_TYPE_BARRIER_OR, {0, first.handle, 0, second.handle}});
  hsa_signal_t all = submit(queue, {HSA_PACKET_TYPE_BARRIER_AND, {first.handle, 0, 0, 0, second.handle}});
  hsa_signal_t value = submit(queue, {2 << 16, {third.handle, 7, 0xff, HSA_SIGNAL_CONDITION_GTE}});
  check_pending(any);
  hsa_signal_store_screlease(first, 0);
  await(any);
  check_pending(all);
  hsa_signal_store_screlease(second, 0);
  await(all);
  check_pending(value);
  hsa_signal_store_screlease(third, 8);
  await(value);
  // A queue can be destroyed in the middle of a wait.
  check_pending(submit(queue, {HSA_PACKET_TYPE_BARRIER_AND, {third.handle}}));
  OK(hsa_queue_destroy(queue));
}

CASE(doorbell) {
  start();
  hsa_queue_t *queue = new_queue();
  hsa_signal_t done[] = {signal_of(1), signal_of(1), signal_of(1)};
  for (int index : {0, 1}) place(queue, {HSA_PACKET_TYPE_BARRIER_AND, {}, done[index]});
  // A slot that its producer has reserved and cleared, as ROCr's intercept queue does, is not a vendor packet.
  uint64_t last = place(queue, {0, {}, done[2]});
  check_pending(done[0]);
  // Of two producers' rings, the earlier packet's may be the one that is heard.
  hsa_signal_store_screlease(queue->doorbell_signal, 0);
  await(done[1]);
  check_pending(done[2]);
  static_cast<Packet *>(queue->base_address)[last].header = HSA_PACKET_TYPE_BARRIER_AND;
  hsa_signal_store_screlease(queue->doorbell_signal, last);
  await(done[2]);
  CHECK(hsa_queue_load_read_index_scacquire(queue) == 3 && hsa_signal_load_scacquire(queue_error) == 0);
}

CASE(restart) {
  for (int round = 0; round < 3; round++) {
    start();
    hsa_queue_t *queue = new_queue();
    await(submit(queue, {HSA_PACKET_TYPE_BARRIER_AND}));
    OK(hsa_queue_destroy(queue));
    OK(hsa_shut_down());
  }
}

CASE(bad_packet) {
  start();
  hsa_queue_t *queue = new_queue();
  await(submit(queue, {0x77}));
  CHECK(hsa_signal_load_scacquire(queue_error) == HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
  // The failed queue drops its packets, so this one does not fault. Other queues go on.
  await(submit(queue, {HSA_PACKET_TYPE_BARRIER_AND, {0x123400}}));
  check_pending(submit(new_queue(), {HSA_PACKET_TYPE_BARRIER_AND, {queue_error.handle}}));
}

CASE(unmapped_signal) {
  start();
  await(submit(new_queue(), {HSA_PACKET_TYPE_BARRIER_AND, {0x123400}}));
}

// The test asks for an offset of one day and a drift of 5%.
CASE(shifted_clock) {
  auto expected_ticks = [] {
    timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (now.tv_sec * 1e9 + now.tv_nsec) * 1.05 / 10 + 86400e8;
  };
  start();
  hsa_queue_t *queue = new_queue();
  OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  double before = expected_ticks();
  hsa_signal_t done = submit(queue, {HSA_PACKET_TYPE_BARRIER_AND});
  await(done);
  double after = expected_ticks();
  auto *raw = reinterpret_cast<amd_signal_t *>(done.handle);
  CHECK(before - 1 <= raw->start_ts && raw->start_ts <= raw->end_ts && raw->end_ts <= after + 1);
}

static unsigned char *allocate(hsa_agent_t owner, size_t size) {
  hsa_amd_memory_pool_t pool{};
  OK(hsa_amd_agent_iterate_memory_pools(owner, [](hsa_amd_memory_pool_t pool, void *first) {
    auto *out = static_cast<hsa_amd_memory_pool_t *>(first);
    if (!out->handle) *out = pool;
    return HSA_STATUS_SUCCESS;
  }, &pool));
  void *memory;
  OK(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
  OK(hsa_amd_agents_allow_access(1, &gpu, nullptr, memory));
  return static_cast<unsigned char *>(memory);
}

static void copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size) {
  hsa_signal_t gate = signal_of(1), done = signal_of(1);
  OK(hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, 1, &gate, done));
  check_pending(done);
  hsa_signal_store_screlease(gate, 0);
  await(done);
}

// ROCr's own aligned copy, misaligned copy and fill: kernels, or the copy engine where the runtime prefers it.
CASE(rocr_copies) {
  const size_t room = 200000, size = 150003;
  start();
  unsigned char *host = allocate(cpu, room), *device = allocate(gpu, room);
  for (size_t shift : {0, 1}) {
    Bytes source = noise(room, shift), expected(room, 0xcd);
    memcpy(host, source.data(), room);
    OK(hsa_amd_memory_fill(device, 0xcdcdcdcd, room / 4));
    copy(device + 5 + shift, gpu, host + 5, cpu, size);
    memcpy(&expected[5 + shift], &source[5], size);
    copy(host, cpu, device, gpu, room);
    CHECK(Bytes(host, host + room) == expected);
  }
}

CASE(copy_from_unmapped_memory) {
  start();
  unsigned char *host = allocate(cpu, 4 << 20), *device = allocate(gpu, 8 << 20);
  copy(device, gpu, host, cpu, (4 << 20) + 4);
}

CASE(device_threads_block_signals) {
  start();
  await(submit(new_queue(), {HSA_PACKET_TYPE_BARRIER_AND}));
  int found = 0;
  DIR *tasks = opendir("/proc/self/task");
  while (dirent *task = readdir(tasks)) {
    std::ifstream status(std::string("/proc/self/task/") + task->d_name + "/status");
    std::string line;
    if (!getline(status, line) || line.find("vgpu-") == line.npos) continue;
    while (getline(status, line) && line.find("SigBlk:") != 0) {}
    uint64_t blocked = std::stoull(line.substr(7), nullptr, 16);
    for (int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGPROF, SIGUSR1, SIGRTMAX}) CHECK(blocked >> (signal - 1) & 1);
    found++;
  }
  CHECK(found > 0);
}

// The queues share one event, on which the runtime's event thread waits too.
CASE(queues_come_and_go) {
  start();
  new_queue();
  for (int round = 0; round < 3000; round++) OK(hsa_queue_destroy(new_queue()));
}
