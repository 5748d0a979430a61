// Everything that the call table describes. Prototypes here are of functions that no installed header declares.
#define __HIP_PLATFORM_AMD__
#define AMD_INTERNAL_BUILD
#include <hip/hip_runtime_api.h>

#include <hip/amd_detail/amd_hip_gl_interop.h>
#include <hip/amd_detail/amd_hip_runtime_pt_api.h>
#include <hsa_api_trace.h>
#include <hsakmt/hsakmt.h>
#include <hsakmt/linux/kfd_ioctl.h>

// The debugger's ioctl as ROCm 5 knew it, before it went upstream under another number.
struct old_dbg_trap_args {
    uint64_t exception_mask, ptr;
    uint32_t pid, op, data1, data2, data3, data4;
};
#define AMDKFD_IOC_DBG_TRAP_OLD AMDKFD_IOWR(0x82, struct old_dbg_trap_args)

#undef hipGetDeviceProperties
#undef hipChooseDevice

#define MODULE_LAUNCH_PARAMETERS                                                                                   \
    hipFunction_t f, uint32_t globalWorkSizeX, uint32_t globalWorkSizeY, uint32_t globalWorkSizeZ,                 \
        uint32_t localWorkSizeX, uint32_t localWorkSizeY, uint32_t localWorkSizeZ, size_t sharedMemBytes,          \
        hipStream_t hStream, void **kernelParams, void **extra, hipEvent_t startEvent, hipEvent_t stopEvent

// These two are exported with C++ linkage as well as C linkage.
namespace both_linkages {
extern "C" hipError_t hipExtModuleLaunchKernel(MODULE_LAUNCH_PARAMETERS, uint32_t flags);
extern "C" hipError_t hipHccModuleLaunchKernel(MODULE_LAUNCH_PARAMETERS);
}
hipError_t hipExtModuleLaunchKernel(MODULE_LAUNCH_PARAMETERS, uint32_t flags);
hipError_t hipHccModuleLaunchKernel(MODULE_LAUNCH_PARAMETERS);

// ROCm 5.2 exports these with C++ linkage only.
namespace old_linkage {
hipError_t hipCreateSurfaceObject(hipSurfaceObject_t *pSurfObject, const void *pResDesc) asm(
    "_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc");
hipError_t hipDestroySurfaceObject(hipSurfaceObject_t surfaceObject) asm("_Z23hipDestroySurfaceObjectP13__hip_surface");
}

extern "C" {
HSAKMT_STATUS hsaKmtGetKernelDebugTrapVersionInfo(HSAuint32 *Major, HSAuint32 *Minor);
hipError_t hipGetDeviceProperties(void *prop, int deviceId);
hipError_t hipGetDevicePropertiesR0000(void *prop, int deviceId);
hipError_t hipChooseDevice(int *device, const void *prop);
hipError_t hipChooseDeviceR0000(int *device, const void *prop);
hipError_t hipExtHostAlloc(void **ptr, size_t size, unsigned flags);
hipChannelFormatDesc hipCreateChannelDesc(int x, int y, int z, int w, hipChannelFormatKind f);
void __hipRegisterManagedVar(void *module, void *pointer, void *initialValue, const char *name, size_t size,
                             unsigned align);

void roctxMarkA(const char *message);
int roctxRangePushA(const char *message);
int roctxRangePop();
uint64_t roctxRangeStartA(const char *message);
void roctxRangeStop(uint64_t id);
int roctxProfilerPause(uint64_t tid);
int roctxProfilerResume(uint64_t tid);
void roctracer_start();
void roctracer_stop();
}
