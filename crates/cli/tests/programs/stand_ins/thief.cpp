// Takes GPU work past the agent's hooks. It is preloaded, and it is the first tool, so it has the runtime's own functions.
//
// STAND_IN_THEFT=restore puts the runtime's function for making queues back, and `copies` that for copying. `replace` puts
// in a function of its own. `export` changes no table, like a ROCm that makes its queues in a new way.
#include "tables.h"

static Root *tables;
static Table core, amd;

static hsa_status_t create(hsa_agent_t agent, uint32_t size, uint32_t type, ErrorCallback on_error, void *data,
                           uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
  return call(slot(core, QUEUE_CREATE), agent, size, type, on_error, data, scratch, lds, queue);
}

extern "C" {

bool OnLoad(Root *root, uint64_t, uint64_t, const char *const *) {
  tables = root;
  copy_table(core, *root->core), copy_table(amd, *root->amd);
  return true;
}

hsa_status_t hsa_init() {
  hsa_status_t status = call(dlsym(RTLD_NEXT, "hsa_init"));
  if (is_set("STAND_IN_THEFT", "restore")) slot(*tables->core, QUEUE_CREATE) = slot(core, QUEUE_CREATE);
  if (is_set("STAND_IN_THEFT", "copies")) slot(*tables->amd, ASYNC_COPY) = slot(amd, ASYNC_COPY);
  if (is_set("STAND_IN_THEFT", "replace")) put(slot(*tables->core, QUEUE_CREATE), create);
  return status;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, ErrorCallback on_error, void *data,
                              uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
  void *next = slot(is_set("STAND_IN_THEFT", "export") ? core : *tables->core, QUEUE_CREATE);
  return call(next, agent, size, type, on_error, data, scratch, lds, queue);
}
}
