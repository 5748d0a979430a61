// A program that uses the HSA runtime without HIP.
#include <sched.h>
#include <x86intrin.h>

#include <atomic>
#include <chrono>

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

static void spin(uint64_t ticks) {
  for (uint64_t start = __rdtsc(); __rdtsc() - start < ticks;) {}
}

// Stores to a signal just as the runtime's event thread goes back to sleep after that signal's handler. Earlier stores that
// miss the cache hold the store up. Every second round lets the thread fall asleep.
CASE(races_with_the_event_thread) {
  using Clock = std::chrono::steady_clock;
  static std::atomic<long> handled;
  static hsa_signal_t signal;
  static char cold[16][4160];
  start_runtime();
  hsa_queue_t *queue;
  OK(hsa_queue_create(agents[GPU], 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  signal = make_signal(0);
  auto handler = [](hsa_signal_value_t, void *) {
    return hsa_signal_silent_store_relaxed(signal, 0), handled++, spin(6000), true;
  };
  OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_NE, 0, handler, nullptr));
  Clock::time_point end = Clock::now() + std::chrono::seconds(3);
  for (long round = 1; Clock::now() < end; round++) {
    for (char *line : cold) _mm_clflush(line);
    spin(round % 2 ? 60000 : rand() % 7000);
    for (volatile char *line : cold) *line = 1;
    hsa_signal_store_screlease(signal, 1);
    for (; handled < round; sched_yield()) CHECK(Clock::now() < end + std::chrono::seconds(30));
  }
}
