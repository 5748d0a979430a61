// Programs that fill HSA's queues in unusual ways. Those that use ROCm 10's functions need its stand-in.
#include <thread>

#include "hsa_program.h"
#include "stand_ins/tables.h"

static hsa_queue_t *make_queue(uint32_t size, hsa_queue_type32_t type = HSA_QUEUE_TYPE_MULTI) {
  hsa_queue_t *queue;
  OK(hsa_queue_create(agents[GPU], size, type, nullptr, nullptr, 0, 0, &queue));
  return queue;
}

enum Reserving { ADD, SWAP, STORE };

static uint64_t reserve(hsa_queue_t *queue, uint64_t count, Reserving how) {
  if (how == ADD) return hsa_queue_add_write_index_screlease(queue, count);
  for (;;) {
    uint64_t first = hsa_queue_load_write_index_scacquire(queue);
    if (how == STORE) return hsa_queue_store_write_index_screlease(queue, first + count), first;
    if (hsa_queue_cas_write_index_scacq_screl(queue, first, first + count) == first) return first;
  }
}

// Writes barriers and rings once. The first waits for `after`, and each decrements `done`.
static void submit(hsa_queue_t *queue, uint64_t count, hsa_signal_t done, hsa_signal_t after = {}, Reserving how = ADD,
                   uint32_t header = HSA_PACKET_TYPE_BARRIER_AND) {
  const uint64_t first = reserve(queue, count, how);
  while (first + count - hsa_queue_load_read_index_scacquire(queue) > queue->size) std::this_thread::yield();
  for (uint64_t index = first; index < first + count; index++) {
    auto *packet = static_cast<hsa_barrier_and_packet_t *>(queue->base_address) + index % queue->size;
    memset(&packet->reserved1, 0, sizeof *packet - 4);
    packet->dep_signal[0] = index == first ? after : hsa_signal_t{}, packet->completion_signal = done;
    __atomic_store_n(reinterpret_cast<uint32_t *>(packet), header | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
  }
  hsa_signal_store_screlease(queue->doorbell_signal, first + count - 1);
}

static void drain(hsa_queue_t *queue, Reserving how = ADD) {
  hsa_signal_t done = make_signal(1);
  submit(queue, 1, done, {}, how);
  wait_for(done);
}

// 3 * 5 * 1000 + 3 barriers. In each queue one batch wraps around the ring, with 96 packets before its end and 904 after.
CASE(wrapping_batches) {
  start_runtime();
  for (Reserving how : {ADD, SWAP, STORE}) {
    hsa_queue_t *queue = make_queue(4096, how == STORE ? HSA_QUEUE_TYPE_SINGLE : HSA_QUEUE_TYPE_MULTI);
    for (int batch = 0; batch < 5; batch++) submit(queue, 1000, {}, {}, how);
    drain(queue, how);
    OK(hsa_queue_destroy(queue));
  }
  OK(hsa_shut_down());
}

// 4 * 10 * 300 + 1 barriers, on one queue.
CASE(threads_share_a_ring) {
  start_runtime();
  hsa_queue_t *queue = make_queue(1024);
  std::vector<std::thread> threads;
  for (Reserving how : {ADD, ADD, SWAP, SWAP})
    threads.emplace_back([=] { for (int batch = 0; batch < 10; batch++) submit(queue, 300, {}, {}, how); });
  for (auto &thread : threads) thread.join();
  drain(queue);
  OK(hsa_shut_down());
}

// The ring is filled to its last slot behind a barrier that this thread opens afterwards.
static hsa_signal_t fill_behind_a_gate(hsa_signal_t done) {
  start_runtime();
  hsa_queue_t *queue = make_queue(256, HSA_QUEUE_TYPE_SINGLE);
  hsa_signal_t gate = make_signal(1);
  for (int index = 0; index < 256; index++) submit(queue, 1, done, index == 0 ? gate : hsa_signal_t{}, STORE);
  return gate;
}

CASE(full_ring_behind_a_gate) {
  OK(hsa_init());
  hsa_signal_t done = make_signal(256);
  hsa_signal_store_screlease(fill_behind_a_gate(done), 0);
  wait_for(done);
}

CASE(full_ring_left_behind) { fill_behind_a_gate({}); }

// Neither the queue nor the signals are destroyed, and one signal is reset.
CASE(shuts_down_at_once) {
  start_runtime();
  hsa_queue_t *queue = make_queue(64);
  hsa_signal_t reset = make_signal(1);
  submit(queue, 3, {}), submit(queue, 1, reset), drain(queue);
  hsa_signal_store_screlease(reset, 1);
  OK(hsa_shut_down());
}

// More queues are made and destroyed than a GPU has.
CASE(many_queues_in_turn) {
  start_runtime();
  for (int round = 0; round < 20; round++) {
    hsa_queue_t *queue = make_queue(64);
    submit(queue, 2, {}), drain(queue);
    OK(hsa_queue_destroy(queue));
  }
}

static void *newer(AmdSlot number) { return reinterpret_cast<void *(*)(AmdSlot)>(dlsym(RTLD_DEFAULT, "stand_in_slot"))(number); }

static uint32_t given(const char *what, hsa_queue_t *queue) { return call(dlsym(RTLD_DEFAULT, what), queue); }

CASE(descriptors) {
  start_runtime();
  const uint32_t mask = 0b1010;
  QueueDescriptor all[3] = {{1, 1, 0, {}, 64 * 64, 2}, {1, 0, 0, {}, 100, 1}, {1, 0, 0, {}, 128 * 64, 1}};
  all[2].cu_mask = &mask, all[2].cu_mask_bits = 32;
  CHECK(call(newer(AMD_QUEUE_CREATE), agents[GPU], all, 3u) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  CHECK(all[0].queue->size == 64 && !all[1].queue && all[2].queue->size == 128);
  CHECK(given("stand_in_priority", all[0].queue) == 2);
  CHECK(given("stand_in_mask", all[2].queue) == mask);
  for (int index : {0, 2}) drain(all[index].queue), OK(hsa_queue_destroy(all[index].queue));
}

// Five users share two queues, if GPU_MAX_HW_QUEUES says so, and one of high priority has its own.
CASE(counted) {
  start_runtime();
  hsa_queue_t *handles[6];
  for (uint32_t user = 0; user < 6; user++) {
    OK(call(newer(COUNTED_ACQUIRE), agents[GPU], 0u, user < 5 ? 1u : 2u, nullptr, nullptr, 0ul, &handles[user]));
    CHECK(user == 0 || handles[user] != handles[0]);
    drain(handles[user]);
  }
  const int use_count = 2;
  auto users = [](hsa_queue_t *queue) {
    uint32_t count = 0;
    OK(call(dlsym(RTLD_DEFAULT, "hsa_amd_queue_get_info"), queue, use_count, &count));
    return count;
  };
  CHECK(users(handles[0]) == 3 && users(handles[1]) == 2 && users(handles[5]) == 1);
  OK(call(newer(COUNTED_RELEASE), handles[0]));
  CHECK(users(handles[2]) == 2);
  drain(handles[2]);
  hsa_queue_t *none = nullptr;
  CHECK(call(newer(COUNTED_ACQUIRE), agents[GPU], 2u, 1u, nullptr, nullptr, 0ul, &none) == HSA_STATUS_ERROR_INVALID_QUEUE_CREATION);
}

// Three operations share a signal: 1000 and 200 + 30 bytes go to the GPU, and 4 come back.
CASE(batched_copies) {
  start_runtime();
  char *memory[2];
  for (int side : {CPU, GPU}) OK(hsa_amd_memory_pool_allocate(pools[side], 4096, 0, reinterpret_cast<void **>(&memory[side])));
  OK(hsa_amd_agents_allow_access(1, &agents[GPU], nullptr, memory[CPU]));
  hsa_signal_t done = make_signal(3);
  char *sources[] = {memory[CPU], memory[CPU]}, *destinations[] = {memory[GPU] + 1024, memory[GPU] + 2048};
  size_t sizes[] = {200, 30};
  hsa_agent_t to[] = {agents[GPU], agents[GPU]};
  CopyOperation all[] = {{1, 0, 0, 0, done, memory[CPU], agents[CPU], agents[GPU].handle, memory[GPU], 1000},
                         {1, 0, 2, 0, done, sources, agents[CPU], uint64_t(to), destinations, uint64_t(sizes)},
                         {1, 0, 0, 0, done, memory[GPU] + 3000, agents[GPU], agents[CPU].handle, memory[CPU] + 3000, 4}};
  OK(call(newer(BATCH_COPY), all, 3u, 0u, nullptr));
  wait_for(done);
}

CASE(sdma_queue) {
  start_runtime();
  QueueDescriptor descriptor = {1, 0, 1, {}, 4096, 1};
  OK(call(newer(AMD_QUEUE_CREATE), agents[GPU], &descriptor, 1u));
}

CASE(unknown_packet) {
  start_runtime();
  hsa_signal_t done = make_signal(1);
  submit(make_queue(64), 1, done, {}, ADD, HSA_PACKET_TYPE_VENDOR_SPECIFIC | 200 << 16);
  wait_for(done);
}

CASE(unknown_function) {
  start_runtime();
  CHECK(call(newer(FROM_THE_FUTURE), 1l, 1l, 1l, 1l, 1l, 1l, 1l, 100.0) == 128);
}
