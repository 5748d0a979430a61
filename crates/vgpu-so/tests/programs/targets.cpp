// What works on every architecture, null devices included. It has no device code of its own.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <cstring>

#include "check.h"

// In every release this symbol takes the structure of ROCm 5, which begins with the name.
#undef hipGetDeviceProperties
extern "C" int legacy_properties(char *properties, int device) asm("hipGetDeviceProperties");

CASE(name) {
  alignas(8) char properties[4096];
  OK(legacy_properties(properties, 0));
  puts(properties);
}

// Programs that use textures ask first.
CASE(no_images) {
  int has_images = -1;
  OK(hipDeviceGetAttribute(&has_images, hipDeviceAttributeImageSupport, 0));
  CHECK(has_images == 0);
}

CASE(no_arrays) {
  hipArray *array;
  hipChannelFormatDesc format = {32, 0, 0, 0, hipChannelFormatKindFloat};
  CHECK(hipMallocArray(&array, &format, 16, 16, 0) != hipSuccess);
}

// HIP takes the alignment of pitched memory from that of images.
CASE(pitched) {
  void *plane;
  size_t pitch = 0;
  OK(hipMallocPitch(&plane, &pitch, 300, 7));
  CHECK(pitch == 512);
}

// Pitched copies between pinned and device memory go to the copy engine as windows.
CASE(windows) {
  const size_t pitch = 1024, rows = 300, width = 520, device_pitch = 768, size = pitch * rows;
  unsigned char *host, *device;
  OK(hipHostMalloc(reinterpret_cast<void **>(&host), size, 0));
  OK(hipMalloc(reinterpret_cast<void **>(&device), size));
  Bytes source = noise(size, 1), expected = noise(size, 2), result(size);
  OK(hipMemcpy(device, expected.data(), size, hipMemcpyHostToDevice));
  memcpy(host, source.data(), size);
  OK(hipMemcpy2D(device + 8, device_pitch, host + 16, pitch, width, rows, hipMemcpyHostToDevice));
  for (size_t row = 0; row < rows; row++) memcpy(&expected[8 + row * device_pitch], &source[16 + row * pitch], width);
  // A null device would skip the kernel with which some releases copy to the host.
  CHECK(memcmp(device, expected.data(), size) == 0);
}

static std::vector<char> compile(const char *source) {
  void *library = RTLD_DEFAULT;
  for (const char *name : {"libhiprtc.so.7", "libhiprtc.so.6"})
    if (!dlsym(library, "hiprtcCreateProgram")) library = dlopen(name, RTLD_NOW);
  auto call = [&](const char *name, auto... arguments) {
    void *function = dlsym(library, name);
    CHECK(function);
    succeeded(reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...), name, __FILE__, __LINE__);
  };
  void *program;
  size_t size;
  call("hiprtcCreateProgram", &program, source, "kernel.hip", 0, nullptr, nullptr);
  call("hiprtcCompileProgram", program, 0, nullptr);
  call("hiprtcGetCodeSize", program, &size);
  std::vector<char> code(size);
  call("hiprtcGetCode", program, code.data());
  return code;
}

// Launches a kernel that uses scratch three times, and returns whether its results are right.
static bool launch_compiled() {
  OK(hipInit(0));
  std::vector<char> code = compile(R"(extern "C" __global__ void compiled(int *out, int pick) {
    volatile int local[200];
    int id = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    for (int index = 0; index < 200; index++) local[index] = id * index;
    out[id] += local[pick];
  })");
  hipModule_t module;
  hipFunction_t function;
  OK(hipModuleLoadData(&module, code.data()));
  OK(hipModuleGetFunction(&function, module, "compiled"));
  int *out, pick = 7;
  OK(hipHostMalloc(reinterpret_cast<void **>(&out), 512 * sizeof *out, 0));
  memset(out, 0, 512 * sizeof *out);
  void *arguments[] = {&out, &pick};
  for (int launch = 0; launch < 3; launch++)
    OK(hipModuleLaunchKernel(function, 4, 1, 1, 32, 4, 1, 0, nullptr, arguments, nullptr));
  OK(hipDeviceSynchronize());
  for (int id = 0; id < 512; id++)
    if (out[id] != 3 * id * pick) return false;
  return true;
}

CASE(launch_has_results) { CHECK(launch_compiled()); }
CASE(launch_has_no_results) { CHECK(!launch_compiled()); }
