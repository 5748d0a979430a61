// Many kernels in one file. With a SEED each has one fault, which the seed chooses. A kernel's number also chooses what
// it computes, and in which kind of memory.
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels.h"

#ifndef SEED
#define SEED 0
#endif

constexpr int GROUPS = 10, PER_GROUP = 24, ITEMS = 64, ROOM = 96;

enum Fault { NONE, SKIPS_ONE, SKIPS_ALL, SHIFTS, ROUNDS, DRIFTS, NEGATES, NO_CLAMP, NOT_A_NUMBER, COUNTS_ON, OVERRUNS, WRITES_INPUT, FAULTS };

constexpr unsigned draw(unsigned number, unsigned which) {
  unsigned mixed = (SEED * 7919u + number * 2 + which + 1) * 2654435761u;
  return ((mixed ^ mixed >> 15) * 2246822519u) >> 8;
}

template <int NUMBER>
__global__ void mutant(float *out, int *counts, float *in) {
  constexpr Fault fault = SEED ? Fault(1 + draw(NUMBER, 0) % (FAULTS - 1)) : NONE;
  int item = threadIdx.x;
  bool is_chosen = item == draw(NUMBER, 1) % ITEMS;
  float value = in[fault == SHIFTS ? item + 1 : item];
  if (fault == SKIPS_ALL || (fault == SKIPS_ONE && is_chosen)) return;
  switch (NUMBER % 3) {
    case 0: value = fault == NO_CLAMP || value > 0 ? value : 0; break;
    case 1: value = fmaf(fault == NO_CLAMP ? value : fminf(value, 9), 3, out[item]); break;
    case 2: value = __shfl_xor(value, 1) * (fault == NO_CLAMP ? value : fabsf(value)); break;
  }
  if (fault == ROUNDS) value *= 1.000001f;
  if (fault == DRIFTS) value *= 1.01f;
  if (fault == NEGATES && is_chosen) value = -value;
  if (fault == NOT_A_NUMBER && is_chosen) value = NAN;
  out[item] = value;
  counts[item] = (item % 2 ? item : 0) + (fault == COUNTS_ON && is_chosen);
  if (fault == OVERRUNS && is_chosen) out[ITEMS + item % (ROOM - ITEMS)] = 1;
  if (fault == WRITES_INPUT && is_chosen) in[item] = 100;
}

enum Memory { DEVICE, DEVICE_NEVER_READ, PINNED, REGISTERED, MANAGED, MEMORIES };

struct Buffer {
  Memory memory;
  void *host, *device;

  Buffer(Memory memory, const void *contents) : memory(memory) {
    if (memory == PINNED) OK(hipHostMalloc(&host, ROOM * 4));
    if (memory == MANAGED) OK(hipMallocManaged(&host, ROOM * 4));
    if (memory < PINNED || memory == REGISTERED) host = aligned_alloc(4096, 4096);
    device = memcpy(host, contents, ROOM * 4);
    if (memory == REGISTERED) OK(hipHostRegister(host, ROOM * 4, hipHostRegisterMapped)), OK(hipHostGetDevicePointer(&device, host, 0));
    if (memory < PINNED) OK(hipMemcpy(device = on_device(ROOM), host, ROOM * 4, hipMemcpyHostToDevice));
  }
};

// With a file, it writes all three buffers there, also those that it would not read.
static void run(int number, void (*kernel)(float *, int *, float *), FILE *file) {
  Memory memory = Memory(number % MEMORIES);
  float zeros[ROOM] = {}, inputs[ROOM];
  for (int at = 0; at < ROOM; at++) inputs[at] = at - 31.3f;
  Buffer buffers[] = {{memory, zeros}, {memory, zeros}, {memory, inputs}};
  void *arguments[] = {&buffers[0].device, &buffers[1].device, &buffers[2].device};
  OK(hipLaunchKernel(reinterpret_cast<void *>(kernel), 1, ITEMS, arguments, 0, nullptr));
  OK(hipDeviceSynchronize());
  for (Buffer &buffer : buffers) {
    if (memory == DEVICE || (file && memory == DEVICE_NEVER_READ)) OK(hipMemcpy(buffer.host, buffer.device, ROOM * 4, hipMemcpyDeviceToHost));
    if (file) fwrite(buffer.host, 4, ROOM, file);
  }
}

template <int... NUMBERS>
static std::vector<void (*)(float *, int *, float *)> kernels(std::integer_sequence<int, NUMBERS...>) {
  return {mutant<NUMBERS>...};
}

static const auto all = kernels(std::make_integer_sequence<int, GROUPS * PER_GROUP>());

CASE(group) {
  int first = atoi(getenv("GROUP")) * PER_GROUP;
  for (int number = first; number < first + PER_GROUP; number++) run(number, all[number], nullptr);
}

CASE(results) {
  FILE *file = fopen("results", "wb");
  for (size_t number = 0; number < all.size(); number++) run(number, all[number], file);
  fclose(file);
}
