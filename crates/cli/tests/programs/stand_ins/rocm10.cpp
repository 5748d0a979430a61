// Makes ROCm 7.2 behave as ROCm 10 does towards a tool. A program links it before the runtimes, and it is the first tool.
//
// Below the other tools, it lengthens AMD's table by the new functions, which it builds from the old ones. Above them, it
// turns HIP's calls of the old functions into calls of the new. STAND_IN_QUEUES=counted has HIP acquire counted queues, and
// STAND_IN_CLUSTER=N has kernels travel as extended dispatch packets, in clusters of N workgroups where N divides the grid.
#include <hip/hip_runtime_api.h>

#include <map>
#include <mutex>
#include <vector>

#include "tables.h"

static Table core, amd, longer, *runtimes_amd;
static std::mutex mutex;
// The priority and the first word of the CU mask that each queue was last given. The runtime reports neither.
static std::map<hsa_queue_t *, uint32_t> priorities, masks;

// hsa_amd_ext_kernel_dispatch_packet_t, as far as it differs from a plain dispatch.
struct Extended {
  uint16_t header;
  uint8_t format, setup;
  uint16_t workgroup[3], reserved;
  uint32_t clusters_x;
  uint16_t clusters_y, clusters_z;
  uint8_t cluster[3], hints;
};

static void extend(const Packet *packets, uint64_t count, uint64_t index, void *data, Writer write) {
  // ROCm 7.2.0 reads such a batch past the end of the ring.
  const uint32_t size = static_cast<hsa_queue_t *>(data)->size;
  REQUIRE(index % size + count <= size);
  std::vector<Packet> all(packets, packets + count);
  for (Packet &packet : all) {
    const char *wanted = getenv("STAND_IN_CLUSTER");
    if (!wanted || (packet.header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH) continue;
    const uint16_t x = packet.workgroup_size_x, y = packet.workgroup_size_y, z = packet.workgroup_size_z;
    if (packet.grid_size_x % x || packet.grid_size_y % y || packet.grid_size_z % z) continue;
    const uint8_t cluster = packet.grid_size_x / x % atoi(wanted) ? 1 : atoi(wanted);
    const Extended extended = {uint16_t(packet.header & 0xff00), 3, uint8_t(packet.setup), {x, y, z}, 0,
                               packet.grid_size_x / x / cluster, uint16_t(packet.grid_size_y / y),
                               uint16_t(packet.grid_size_z / z), {cluster, 1, 1}, 0};
    memcpy(&packet, &extended, sizeof extended);
    packet.reserved2 = 0;
  }
  write(all.data(), count);
}

// Does the part of a chip that knows extended dispatches, and of one that knows a format from the future.
static void execute(const Packet *packets, uint64_t count, uint64_t, void *, Writer write) {
  std::vector<Packet> all(packets, packets + count);
  for (Packet &packet : all) {
    Extended extended;
    memcpy(&extended, &packet, sizeof extended);
    if ((packet.header & 0xff) != HSA_PACKET_TYPE_VENDOR_SPECIFIC) continue;
    if (extended.format == 200) packet.header |= HSA_PACKET_TYPE_BARRIER_AND, packet.setup = 0;
    if (extended.format != 3) continue;
    // The field is a signal to wait for, so a tool may not use it.
    REQUIRE(packet.reserved2 == 0);
    packet.header |= HSA_PACKET_TYPE_KERNEL_DISPATCH;
    packet.setup = extended.setup;
    packet.grid_size_x = extended.clusters_x * extended.cluster[0] * extended.workgroup[0];
    packet.grid_size_y = extended.clusters_y * extended.cluster[1] * extended.workgroup[1];
    packet.grid_size_z = extended.clusters_z * extended.cluster[2] * extended.workgroup[2];
  }
  write(all.data(), count);
}

static hsa_status_t intercept_create(hsa_agent_t agent, uint32_t size, uint32_t type, ErrorCallback on_error, void *data,
                                     uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
  hsa_status_t status = call(slot(amd, INTERCEPT_CREATE), agent, size, type, on_error, data, scratch, lds, queue);
  if (status) return status;
  std::lock_guard<std::mutex> held(mutex);
  priorities.erase(*queue), masks.erase(*queue);
  return call(slot(amd, INTERCEPT_REGISTER), *queue, execute, nullptr);
}

static hsa_status_t set_priority(hsa_queue_t *queue, uint32_t priority) {
  std::lock_guard<std::mutex> held(mutex);
  priorities[queue] = priority;
  return call(slot(amd, SET_PRIORITY), queue, priority);
}

static hsa_status_t set_mask(hsa_queue_t *queue, uint32_t bits, const uint32_t *mask) {
  std::lock_guard<std::mutex> held(mutex);
  masks[queue] = bits ? mask[0] : 0;
  return call(slot(amd, CU_SET_MASK), queue, bits, mask);
}

// An SDMA queue is a compute queue here, since nothing is written to it.
static hsa_status_t create_one(hsa_agent_t agent, QueueDescriptor &it) {
  it.queue = nullptr;
  if (it.version != 1 || it.engine > 1 || it.priority > 2 || it.traffic_class || __builtin_popcount(it.bytes) != 1)
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  hsa_status_t status = call(slot(core, QUEUE_CREATE), agent, it.bytes / 64, it.type, it.on_error, it.error_data,
                             it.private_size, UINT32_MAX, &it.queue);
  if (!status && it.priority != 1) status = set_priority(it.queue, it.priority);
  if (!status && it.cu_mask) status = set_mask(it.queue, it.cu_mask_bits, it.cu_mask);
  return status;
}

static hsa_status_t create_queues(hsa_agent_t agent, QueueDescriptor *all, uint32_t count) {
  hsa_status_t first = HSA_STATUS_SUCCESS;
  for (uint32_t index = 0; index < count; index++) {
    hsa_status_t status = create_one(agent, all[index]);
    first = first ? first : status;
  }
  return first;
}

static hsa_status_t acquire(hsa_agent_t agent, uint32_t type, uint32_t priority, ErrorCallback on_error, void *data,
                            uint64_t, hsa_queue_t **queue) {
  if (type != HSA_QUEUE_TYPE_MULTI) return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
  QueueDescriptor descriptor = {1, 0, 0, {}, 16384 * 64, priority, on_error, data};
  hsa_status_t status = create_one(agent, descriptor);
  return *queue = descriptor.queue, status;
}

// The entries of an operation follow one another, and the last decrements its signal.
static hsa_status_t batch_copy(const CopyOperation *all, uint32_t count, uint32_t waits, const hsa_signal_t *signals) {
  for (const CopyOperation &it : std::vector<CopyOperation>(all, all + count)) {
    std::vector<hsa_signal_t> after(signals, signals + waits);
    for (int index = 0; index < std::max<int>(it.entries, 1); index++) {
      auto value = [&](auto field) { return it.entries ? reinterpret_cast<decltype(field) *>(field)[index] : field; };
      hsa_signal_t done = it.completion;
      if (index + 1 < it.entries) REQUIRE(!call(slot(core, SIGNAL_CREATE), int64_t(1), 0u, nullptr, &done));
      hsa_status_t status = call(slot(amd, ASYNC_COPY), value(it.dst), value(it.dst_agent), value(it.src), it.src_agent,
                                 value(it.bytes), uint32_t(after.size()), after.empty() ? nullptr : after.data(), done);
      if (status) return status;
      after = {done};
    }
  }
  return HSA_STATUS_SUCCESS;
}

extern "C" {

bool OnLoad(Root *root, uint64_t, uint64_t, const char *const *) {
  REQUIRE(root->amd->count() == COUNTED_ACQUIRE);
  copy_table(core, *root->core), copy_table(amd, *root->amd), copy_table(longer, amd);
  longer.bytes = 16 + 8 * (FROM_THE_FUTURE + 1);
  for (int index = amd.count(); index < longer.count(); index++) put(longer.slots[index], [] { return HSA_STATUS_ERROR; });
  put(slot(longer, INTERCEPT_CREATE), intercept_create);
  put(slot(longer, SET_PRIORITY), set_priority);
  put(slot(longer, CU_SET_MASK), set_mask);
  put(slot(longer, COUNTED_ACQUIRE), acquire);
  put(slot(longer, COUNTED_RELEASE), [](hsa_queue_t *queue) { return call(slot(core, QUEUE_DESTROY), queue); });
  put(slot(longer, BATCH_COPY), batch_copy);
  put(slot(longer, AMD_QUEUE_CREATE), create_queues);
  put(slot(longer, FROM_THE_FUTURE), [](long a, long b, long c, long d, long e, long f, long g, double h) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + long(h);
  });
  runtimes_amd = root->amd;
  root->amd = &longer;
  return true;
}

// The runtime's exported functions use its own table, so that gets the hooks which tools have put into the longer one.
hsa_status_t hsa_init() {
  hsa_status_t status = call(dlsym(RTLD_NEXT, "hsa_init"));
  REQUIRE(runtimes_amd);
  memcpy(runtimes_amd->slots, longer.slots, 8 * amd.count());
  return status;
}

void *stand_in_slot(AmdSlot number) { return slot(longer, number); }

uint32_t stand_in_priority(hsa_queue_t *queue) { return priorities[queue]; }
uint32_t stand_in_mask(hsa_queue_t *queue) { return masks[queue]; }

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, ErrorCallback on_error, void *data,
                              uint32_t scratch, uint32_t, hsa_queue_t **queue) {
  const uint16_t ring_in_device_memory = 1;
  QueueDescriptor descriptor = {1, ring_in_device_memory, 0, {}, size * 64, 1, on_error, data, nullptr, nullptr, type, scratch};
  hsa_status_t status = is_set("STAND_IN_QUEUES", "counted") && type == HSA_QUEUE_TYPE_MULTI
                            ? call(slot(longer, COUNTED_ACQUIRE), agent, type, 1u, on_error, data, 0ul, &descriptor.queue)
                            : call(slot(longer, AMD_QUEUE_CREATE), agent, &descriptor, 1u);
  *queue = descriptor.queue;
  // This fails for a plain queue, whose packets then stay as they are.
  if (!status && !getenv("STAND_IN_QUEUES")) call(slot(amd, INTERCEPT_REGISTER), *queue, extend, *queue);
  return status;
}

// Each copy becomes one operation, with an entry for each half.
hsa_status_t hsa_amd_memory_async_copy(void *dst, hsa_agent_t to, const void *src, hsa_agent_t from, size_t bytes,
                                       uint32_t waits, const hsa_signal_t *signals, hsa_signal_t done) {
  const char *sources[] = {static_cast<const char *>(src), static_cast<const char *>(src) + bytes / 2};
  char *destinations[] = {static_cast<char *>(dst), static_cast<char *>(dst) + bytes / 2};
  size_t sizes[] = {bytes / 2, bytes - bytes / 2};
  hsa_agent_t agents[] = {to, to};
  CopyOperation operation = {1, 0, 2, 0, done, sources, from, uint64_t(agents), destinations, uint64_t(sizes)};
  if (bytes < 2) operation = {1, 0, 0, 0, done, const_cast<void *>(src), from, to.handle, dst, bytes};
  return call(slot(longer, BATCH_COPY), &operation, 1u, waits, signals);
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void *dst, hsa_agent_t to, const void *src, hsa_agent_t from, size_t bytes,
                                                 uint32_t waits, const hsa_signal_t *signals, hsa_signal_t done) {
  return hsa_amd_memory_async_copy(dst, to, src, from, bytes, waits, signals, done);
}

hsa_status_t hipMemcpyWithAttributesAsync(void *dst, const void *src, size_t bytes, void *, hipStream_t stream) {
  return call(dlsym(RTLD_NEXT, "hipMemcpyAsync"), dst, src, bytes, hipMemcpyDefault, stream);
}

hsa_status_t hipExecutionCtxStreamCreate(hipStream_t *stream, void *, unsigned flags, int priority) {
  return call(dlsym(RTLD_NEXT, "hipStreamCreateWithPriority"), stream, flags, priority);
}

hsa_status_t hipMemDiscardBatchAsync(void **, size_t *, size_t, unsigned long long, hipStream_t) { return HSA_STATUS_SUCCESS; }
}
