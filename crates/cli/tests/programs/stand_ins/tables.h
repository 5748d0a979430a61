// The tables that the HSA runtime gives its tools. Their header is private, so slots are given by their numbers.
#pragma once
#include <dlfcn.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), _Exit(1)))

struct Table {
  uint32_t major, bytes, step, reserved;
  void *slots[128];
  int count() const { return (bytes - 16) / 8; }
};
struct Root {
  uint32_t version[4];
  Table *core, *amd;
};

enum CoreSlot {
  QUEUE_CREATE = 7,
  QUEUE_DESTROY = 9,
  ADD_WRITE_INDEX = 21,  // The first of four.
  SIGNAL_CREATE = 37,
  SIGNAL_DESTROY = 38,
  SIGNAL_STORE = 41,  // The first of two.
};
enum AmdSlot {
  SET_PROFILER_ENABLED = 2,
  GET_DISPATCH_TIME = 4,
  SIGNAL_ASYNC_HANDLER = 7,
  CU_SET_MASK = 10,
  ASYNC_COPY = 15,
  INTERCEPT_CREATE = 37,
  INTERCEPT_REGISTER = 38,
  SET_PRIORITY = 39,
  COUNTED_ACQUIRE = 76,
  COUNTED_RELEASE = 77,
  BATCH_COPY = 78,
  AMD_QUEUE_CREATE = 86,
  // One that no release has yet.
  FROM_THE_FUTURE = 110,
};

// ROCm 5.6 put two slots into the middle of AMD's table.
inline void *&slot(Table &amd, AmdSlot number) { return amd.slots[amd.count() <= 51 && number > 17 ? number - 2 : number]; }
inline void *&slot(Table &core, CoreSlot number, int variant = 0) { return core.slots[number + variant]; }

template <class... Arguments>
hsa_status_t call(void *function, Arguments... arguments) {
  return reinterpret_cast<hsa_status_t (*)(Arguments...)>(function)(arguments...);
}

template <class Function>
void put(void *&place, Function function) {
  place = reinterpret_cast<void *>(+function);
}

inline void copy_table(Table &to, const Table &from) { memcpy(&to, &from, from.bytes); }

inline bool is_set(const char *variable, const char *value) { return getenv(variable) && !strcmp(getenv(variable), value); }

using Packet = hsa_kernel_dispatch_packet_t;
using Writer = void (*)(const Packet *packets, uint64_t count);
using ErrorCallback = void (*)(hsa_status_t, hsa_queue_t *, void *);

// hsa_amd_queue_create_desc_t
struct QueueDescriptor {
  uint16_t version, flags;
  uint8_t engine, reserved_header[3];
  uint32_t bytes, priority;
  ErrorCallback on_error;
  void *error_data;
  hsa_queue_t *queue;
  const uint32_t *cu_mask;
  uint32_t type, private_size, cu_mask_bits, reserved_compute[3], traffic_class;
  uint8_t reserved[20];
};
static_assert(sizeof(QueueDescriptor) == 96, "");

// hsa_amd_memory_copy_op_t, for a linear copy. With entries, the destination, its agent, the source and the size are lists.
struct CopyOperation {
  uint16_t version, type, entries, traffic_class;
  hsa_signal_t completion;
  void *src;
  hsa_agent_t src_agent;
  uint64_t dst_agent;
  void *dst;
  uint64_t bytes, reserved[9];
};
static_assert(sizeof(CopyOperation) == 128, "");
