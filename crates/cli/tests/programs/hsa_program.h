// What the programs that use the HSA runtime without HIP share.
#pragma once
#include <hsa/hsa_ext_amd.h>

#include <cstring>

#include "check.h"

static hsa_agent_t agents[2];
static hsa_amd_memory_pool_t pools[2];
enum { CPU, GPU };

inline hsa_signal_t make_signal(hsa_signal_value_t value) {
  hsa_signal_t signal;
  OK(hsa_signal_create(value, 0, nullptr, &signal));
  return signal;
}

inline void wait_for(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != 0) {}
}

inline void start_runtime() {
  OK(hsa_init());
  OK(hsa_iterate_agents([](hsa_agent_t agent, void *) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    agents[type] = agent;
    hsa_amd_agent_iterate_memory_pools(agent, [](hsa_amd_memory_pool_t pool, void *first) {
      return *static_cast<hsa_amd_memory_pool_t *>(first) = pool, HSA_STATUS_INFO_BREAK;
    }, &pools[type]);
    return HSA_STATUS_SUCCESS;
  }, nullptr));
}
