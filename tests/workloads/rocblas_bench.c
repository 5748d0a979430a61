// Preloaded into rocblas-bench. Nothing here touches what it computes or checks.
#include <stdint.h>

// This would load gigabytes of kernels ahead of time. Without it, each is loaded when it is needed.
void rocblas_initialize(void) {}

// It aborts unless ROCm SMI, which reads the real sysfs, lists its GPU. It only wants clock rates from there.
int rsmi_init(uint64_t flags) { return 0; }
int rsmi_num_monitor_devices(uint32_t *count) { return *count = 1, 0; }
// The first virtual GPU is on bus 1.
int rsmi_dev_pci_id_get(uint32_t device, uint64_t *id) { return *id = 1 << 8, 0; }
int rsmi_dev_metrics_xcd_counter_get(uint32_t device, uint16_t *count) { return *count = 1, 0; }
