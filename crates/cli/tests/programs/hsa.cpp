// A program that uses the HSA runtime without HIP.
#include "hsa_program.h"

static void barrier(hsa_queue_t *queue, hsa_signal_t after, hsa_signal_t done) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  auto *packet = static_cast<hsa_barrier_and_packet_t *>(queue->base_address) + index % queue->size;
  memset(&packet->reserved0, 0, sizeof *packet - 2);
  packet->dep_signal[1] = after, packet->completion_signal = done;
  __atomic_store_n(&packet->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void session() {
  start_runtime();
  void *memory[2];
  for (int side : {CPU, GPU}) OK(hsa_amd_memory_pool_allocate(pools[side], 100000, 0, &memory[side]));
  OK(hsa_amd_agents_allow_access(1, &agents[GPU], nullptr, memory[CPU]));

  hsa_queue_t *queue;
  OK(hsa_queue_create(agents[GPU], 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  // Three barriers count one signal down, and the first waits for a copy.
  hsa_signal_t copied = make_signal(1), done = make_signal(3);
  printf("%lu\n", copied.handle);
  barrier(queue, copied, done), barrier(queue, {}, done), barrier(queue, {}, done);
  OK(hsa_amd_memory_async_copy(memory[GPU], agents[GPU], memory[CPU], agents[CPU], 99999, 0, nullptr, copied));
  wait_for(done);
  OK(hsa_memory_copy(memory[CPU], memory[GPU], 555));
  for (auto signal : {copied, done}) OK(hsa_signal_destroy(signal));
  OK(hsa_queue_destroy(queue));
  for (auto block : memory) OK(hsa_amd_memory_pool_free(block));
  OK(hsa_shut_down());
}

CASE(once) { session(); }
CASE(twice) { session(), session(); }
