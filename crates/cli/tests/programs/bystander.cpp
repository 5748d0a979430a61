// Programs with no GPU code of their own, which find the runtime for themselves, if at all.
#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <cstring>

#include "check.h"

template <class... Arguments>
int call(void *function, Arguments... arguments) {
  CHECK(function);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

CASE(idle) {}

// As a Python wheel does it: a private copy under another name, with the system's still on the path.
CASE(private_runtime) {
  void *hip = dlopen(getenv("RUNTIME"), RTLD_NOW | RTLD_LOCAL), *memory;
  CHECK(hip);
  OK(call(dlsym(hip, "hipInit"), 0));
  OK(call(dlsym(hip, "hipMalloc"), &memory, size_t(777)));
  OK(call(dlsym(hip, "hipMemset"), memory, 0, size_t(777)));
  OK(call(dlsym(hip, "hipFree"), memory));
  int copies = 0;
  dl_iterate_phdr([](dl_phdr_info *info, size_t, void *copies) {
    return *static_cast<int *>(copies) += strstr(info->dlpi_name, "libamdhip64") != nullptr, 0;
  }, &copies);
  CHECK(copies == 1);
  // What the runtime lacks is not made up, and what the table lacks is not in the way.
  CHECK(!dlsym(hip, "hipLibraryLoadData") == !dlsym(RTLD_DEFAULT, "hipLibraryLoadData") || !getenv("PRELOADED"));
  CHECK(!dlsym(hip, "hipNotYetInvented") && dlerror());
  CHECK(*reinterpret_cast<const char *(*)(unsigned)>(dlsym(hip, "hipGetCmdName"))(0));
}

// The virtual GPU interposes this function, to answer `hipDeviceAttributeImageSupport`.
CASE(interposed_function) {
  void *hip = dlopen(getenv("RUNTIME"), RTLD_NOW | RTLD_LOCAL);
  CHECK(hip);
  OK(call(dlsym(hip, "hipInit"), 0));
  int has_images = -1;
  OK(call(dlsym(hip, "hipDeviceGetAttribute"), &has_images, 10014, 0));
  CHECK(has_images == 0);
}

CASE(proc_address) {
  void *hip = dlopen(getenv("RUNTIME"), RTLD_NOW), *function;
  CHECK(hip);
  int count;
  OK(call(dlsym(hip, "hipGetProcAddress"), "hipGetDeviceCount", &function, 600, uint64_t(0), nullptr));
  OK(call(function, &count));
}

CASE(plugin) { CHECK(dlopen(getenv("LIBRARY"), RTLD_NOW | RTLD_LOCAL)); }

// A runtime of the future calls the tool with tables that it cannot know.
CASE(future_tables) {
  struct {
    uint32_t major = 99, bytes = 64, step = 0, reserved = 0;
    void *entries[6] = {};
  } root;
  CHECK(reinterpret_cast<bool (*)(void *, uint64_t, uint64_t, void *)>(dlsym(RTLD_DEFAULT, "OnLoad"))(&root, 99, 0, nullptr));
}

// Launches a kernel that is compiled for whatever the GPU is.
CASE(compiled) {
  void *hip = dlopen(getenv("RUNTIME"), RTLD_NOW), *rtc = dlopen(getenv("COMPILER"), RTLD_NOW), *program, *module, *function, *out;
  CHECK(hip && rtc);
  OK(call(dlsym(hip, "hipMalloc"), &out, size_t(1 << 20)));
  const char *source = "extern \"C\" __global__ void compiled(int *out) { out[threadIdx.x] = 1; }";
  OK(call(dlsym(rtc, "hiprtcCreateProgram"), &program, source, "kernel.hip", 0, nullptr, nullptr));
  OK(call(dlsym(rtc, "hiprtcCompileProgram"), program, 0, nullptr));
  std::vector<char> code(1 << 20);
  OK(call(dlsym(rtc, "hiprtcGetCode"), program, code.data()));
  OK(call(dlsym(hip, "hipMemcpyHtoD"), out, code.data(), code.size()));
  OK(call(dlsym(hip, "hipModuleLoadData"), &module, code.data()));
  OK(call(dlsym(hip, "hipModuleGetFunction"), &function, module, "compiled"));
  void *arguments[] = {&out};
  OK(call(dlsym(hip, "hipModuleLaunchKernel"), function, 3, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
  OK(call(dlsym(hip, "hipDeviceSynchronize")));
}
