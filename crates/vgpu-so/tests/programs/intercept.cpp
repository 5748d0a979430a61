// An HSA tool that puts every queue behind an intercept queue, as tracers do, and prints how many kernels it saw.
#include <hsa/hsa_ext_amd.h>

#include <atomic>
#include <cstdio>

// The tables are spelt out because their header is private, and the extension's has been reordered.
struct Table {
  uint32_t major, size, step, reserved;
  void *entries[40];
};
struct Root {
  uint32_t version[4];
  Table *core, *extension;
};
using Writer = void (*)(const void *packets, uint64_t count);
using Handler = void (*)(const void *packets, uint64_t count, uint64_t index, void *data, Writer write);

static decltype(&hsa_queue_create) create;
static hsa_status_t (*attach)(hsa_queue_t *, Handler, void *);
static std::atomic<long> kernels;

static void forward(const void *packets, uint64_t count, uint64_t, void *, Writer write) {
  for (uint64_t index = 0; index < count; index++) {
    uint16_t header = static_cast<const hsa_kernel_dispatch_packet_t *>(packets)[index].header;
    kernels += (header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
  }
  write(packets, count);
}

extern "C" bool OnLoad(Root *root, uint64_t, uint64_t, const char *const *) {
  const int queue_create = 7, intercept_create = root->extension->size == 400 ? 35 : 37;
  create = reinterpret_cast<decltype(create)>(root->extension->entries[intercept_create]);
  attach = reinterpret_cast<decltype(attach)>(root->extension->entries[intercept_create + 1]);
  decltype(create) replacement = [](auto agent, auto size, auto type, auto callback, auto data, auto scratch, auto lds, auto queue) {
    hsa_status_t status = create(agent, size, type, callback, data, scratch, lds, queue);
    return status ? status : attach(*queue, forward, nullptr);
  };
  root->core->entries[queue_create] = reinterpret_cast<void *>(replacement);
  return true;
}

__attribute__((destructor)) static void report() { printf("intercepted %ld\n", kernels.load()); }
