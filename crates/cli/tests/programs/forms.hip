// The less usual ways to allocate, copy and launch. Each checks its own results.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstring>

#include "kernels.h"

// It needs the runtime's header first.
#include <hip/hip_cooperative_groups.h>

__global__ void from_halves(unsigned low, unsigned long lookalike, unsigned high) {
  *reinterpret_cast<unsigned long *>(static_cast<unsigned long>(high) << 32 | low) = lookalike + 1;
}

// An address comes in two parts, and a number that equals a live address must stay as it is.
CASE(split_address) {
  auto address = reinterpret_cast<unsigned long>(on_device(2)), other = reinterpret_cast<unsigned long>(on_device(2));
  from_halves<<<1, 1>>>(address, other, address >> 32);
  // The result is there before any call names its memory, and must not be taken for the CPU's write.
  OK(hipDeviceSynchronize());
  CHECK(download(reinterpret_cast<unsigned *>(address), 2)[0] == static_cast<unsigned>(other + 1));
}

using Operation = unsigned (*)(unsigned);
__device__ __noinline__ unsigned twice(unsigned value) { return 2 * value; }
__global__ void give_function(Operation *function) { *function = twice; }
__global__ void call_function(Operation function, unsigned *value) { *value = function(*value); }

CASE(device_function_pointer) {
  Operation *slot = on_device<Operation>(1), function;
  give_function<<<1, 1>>>(slot);
  OK(hipMemcpy(&function, slot, 8, hipMemcpyDeviceToHost));
  unsigned *value = upload({21});
  call_function<<<1, 1>>>(function, value);
  CHECK(download(value, 1)[0] == 42);
}

// The program cuts its own buffers from one allocation, and then has HIP do so in a stream's order.
CASE(pools) {
  hipStream_t stream = new_stream();
  unsigned *pool = on_device(1 << 20), *result = pool + 777;
  OK(hipMemcpy(result, counting(64).data(), 256, hipMemcpyHostToDevice));
  for (unsigned round = 0; round < 4; round++) {
    unsigned *pieces[2];
    for (auto &piece : pieces) OK(hipMallocAsync(reinterpret_cast<void **>(&piece), 256 << round, stream));
    OK(hipMemcpyAsync(pieces[1], result, 256, hipMemcpyDeviceToDevice, stream));
    launch_step(pieces[1], 64, 0, stream);
    OK(hipMemcpyAsync(result, pieces[1], 256, hipMemcpyDeviceToDevice, stream));
    for (auto piece : pieces) OK(hipFreeAsync(piece, stream));
  }
  OK(hipStreamSynchronize(stream));
  CHECK(download(result, 64)[2] == 162);
}

// One memory is mapped at one address, and then at another.
CASE(virtual_memory) {
  const size_t size = 2 << 20;
  struct { int pinned = 1, handle_type = 0, on_device = 1, device = 0; void *unused[2] = {}; } properties;
  struct { int on_device = 1, device = 0, read_write = 3; } access;
  hipMemGenericAllocationHandle_t handle;
  unsigned *base;
  OK(hipMemAddressReserve(reinterpret_cast<void **>(&base), 2 * size, 0, nullptr, 0));
  OK(hipMemCreate(&handle, size, reinterpret_cast<hipMemAllocationProp *>(&properties), 0));
  for (unsigned *values : {base, base + size / 4}) {
    OK(hipMemMap(values, size, 0, handle, 0));
    OK(hipMemSetAccess(values, size, reinterpret_cast<hipMemAccessDesc *>(&access), 1));
    if (values == base) OK(hipMemcpy(values, counting(64).data(), 256, hipMemcpyHostToDevice));
    launch_step(values, 64, 1);
    CHECK(download(values, 64)[1] == (values == base ? 4 : 13));
    OK(hipMemUnmap(values, size));
  }
  OK(hipMemRelease(handle));
  OK(hipMemAddressFree(base, 2 * size));
}

static hsa_agent_t hsa_gpu() {
  static hsa_agent_t gpu;
  OK(hipInit(0));
  OK(hsa_iterate_agents([](hsa_agent_t agent, void *) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_GPU) gpu = agent;
    return HSA_STATUS_SUCCESS;
  }, nullptr));
  return gpu;
}

CASE(dispatch_without_hip) {
  hsa_agent_t gpu = hsa_gpu();
  std::vector<char> bundle = read_file(getenv("MODULE"));
  auto *elf = static_cast<char *>(memmem(bundle.data(), bundle.size(), "\177ELF", 4));
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  hsa_queue_t *queue;
  OK(hsa_code_object_reader_create_from_memory(elf, bundle.data() + bundle.size() - elf, &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
  OK(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
  OK(hsa_executable_freeze(executable, nullptr));
  OK(hsa_executable_get_symbol_by_name(executable, "biased.kd", &gpu, &symbol));
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  unsigned *values = upload({0}), *arguments = pinned(128);
  memset(arguments, 0, 512), memcpy(arguments, &values, 8);
  auto *packet = static_cast<hsa_kernel_dispatch_packet_t *>(queue->base_address) + hsa_queue_add_write_index_relaxed(queue, 1);
  *packet = {HSA_PACKET_TYPE_INVALID, 1, 1, 1, 1, 0, 1, 1, 1};
  packet->kernarg_address = arguments;
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet->kernel_object));
  OK(hsa_signal_create(1, 0, nullptr, &packet->completion_signal));
  hsa_signal_t done = packet->completion_signal;
  __atomic_store_n(&packet->header, HSA_PACKET_TYPE_KERNEL_DISPATCH | 2 << 9 | 2 << 11, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, 0);
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, -1, HSA_WAIT_STATE_BLOCKED)) {}
  CHECK(download(values, 1)[0] == 5);
}

CASE(memory_from_hsa) {
  static hsa_amd_memory_pool_t pool;
  auto first = [](hsa_amd_memory_pool_t found, void *) { return pool = found, HSA_STATUS_INFO_BREAK; };
  hsa_amd_agent_iterate_memory_pools(hsa_gpu(), first, nullptr);
  unsigned *values;
  OK(hsa_amd_memory_pool_allocate(pool, 4096, 0, reinterpret_cast<void **>(&values)));
  launch_step(values, 64, 1);
  OK(hipDeviceSynchronize());
}

CASE(array) {
  // The virtual GPU has no images, and this is a call about them that succeeds without any.
  OK(hipDestroyTextureObject(nullptr));
}

// HIP_MEMCPY3D, whose numbers grew in ROCm 6.
template <class Number>
static void copy_volume(unsigned *device, unsigned *host, int on_host, int on_device) {
  struct Side {
    Number x, y, z, level;
    struct { int kind; void *host, *device, *array; } memory;
    Number pitch, rows;
  };
  struct { Side from, to; Number width, height, depth; } copy{
      {4, 1, 1, 0, {on_host, host}, 64, 4}, {0, 0, 0, 0, {on_device, nullptr, device}, 32, 2}, 32, 2, 2};
  OK(hipDrvMemcpy3D(reinterpret_cast<HIP_MEMCPY3D *>(&copy)));
}

CASE(driver_copies) {
  const bool is_new = hip_major() >= 6;
  Words host = counting(256);
  unsigned *values = on_device(64);
  (is_new ? copy_volume<size_t> : copy_volume<unsigned>)(values, host.data(), is_new, 1 + is_new);
  hip_Memcpy2D plane{};
  plane.srcMemoryType = static_cast<hipMemoryType>(is_new), plane.srcHost = host.data(), plane.srcPitch = 64, plane.srcY = 2;
  plane.dstMemoryType = static_cast<hipMemoryType>(1 + is_new), plane.dstDevice = values + 32, plane.dstPitch = 32;
  plane.WidthInBytes = 32, plane.Height = 4;
  OK(hipMemcpyParam2D(&plane));
  launch_step(values, 64, 0);
  Words back = download(values, 64);
  CHECK(back[0] == 3 * 81 && back[31] == 3 * 168 && back[32] == 3 * 32 && back[63] == 3 * 87);
}

// What ROCm 7 added.
CASE(batches) {
  hipStream_t stream = new_stream();
  Words host = counting(64);
  unsigned *values = on_device(256), *staged = pinned(64, 100);
  void *to[] = {values, values + 64}, *from[] = {host.data(), staged};
  size_t sizes[] = {256, 256}, refused;
  OK(newer("hipMemcpyBatchAsync", to, from, sizes, size_t(2), nullptr, nullptr, size_t(0), &refused, stream));
  OK(newer("hipMemsetD2D32Async", values + 128, size_t(64), 9, size_t(8), size_t(2), stream));
  OK(newer("hipMemsetD2D16Async", values + 160, size_t(64), 1, size_t(8), size_t(2), stream));
  unsigned count = 256, add = 1;
  void *arguments[] = {&values, &count, &add};
  struct { dim3 grid, group; size_t shared; hipStream_t stream; void *attributes; unsigned count; } configuration{4, 64, 0, stream};
  OK(newer("hipLaunchKernelExC", &configuration, step, arguments));
  OK(hipStreamSynchronize(stream));
  Words back = download(values, 256);
  CHECK(back[1] == 4 && back[65] == 304 && back[144] == 28);
}

CASE(batch_of_values) {
  hipStream_t stream = new_stream();
  unsigned *values = upload(Words(4));
  struct { int operation; void *address; unsigned long value, rest[3]; } writes[] = {{2, values, 5}, {5, values + 2, 6}};
  OK(newer("hipStreamBatchMemOp", stream, 2, writes, 0));
  launch_step(values, 4, 1, stream);
  OK(hipStreamSynchronize(stream));
  CHECK(download(values, 4) == Words({16, 1, 19, 1}));
}

__device__ unsigned rotation = 64;

// Each workgroup takes the value of the next, which has not even started unless all run at once.
__global__ void rotate(unsigned *values) {
  auto grid = cooperative_groups::this_grid();
  values[grid.thread_rank()] += 1;
  grid.sync();
  unsigned taken = values[(grid.thread_rank() + rotation) % grid.size()];
  grid.sync();
  values[grid.thread_rank()] = taken;
}

CASE(cooperative_and_configured_launches) {
  hipStream_t stream = new_stream();
  unsigned *values = upload(counting(256)), count = 256, add = 0, by = 128;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(rotation), &by, 4));
  void *arguments[] = {&values};
  OK(hipLaunchCooperativeKernel(reinterpret_cast<void *>(rotate), 4, 64, arguments, 0, stream));
  OK(hipConfigureCall(4, 64, 0, stream));
  OK(hipSetupArgument(&values, 8, 0));
  OK(hipSetupArgument(&count, 4, 8));
  OK(hipSetupArgument(&add, 4, 12));
  OK(hipLaunchByPtr(reinterpret_cast<void *>(step)));
  OK(hipStreamSynchronize(stream));
  CHECK(download(values, 256)[0] == 129 * 3);
}

CASE(launches_on_two_devices) {
  unsigned *values[2], count = 64, add = 1;
  void *arguments[2][3];
  hipLaunchParams launches[2];
  for (int device : {0, 1}) {
    OK(hipSetDevice(device));
    values[device] = upload(counting(64, device));
    arguments[device][0] = &values[device], arguments[device][1] = &count, arguments[device][2] = &add;
    launches[device] = {reinterpret_cast<void *>(step), 1, 64, arguments[device], 0, new_stream()};
  }
  OK(hipExtLaunchMultiKernelMultiDevice(launches, 2, 0));
  OK(hipLaunchCooperativeKernelMultiDevice(launches, 2, 0));
  for (int device : {0, 1}) CHECK(download(values[device], 64)[0] == 9 * device + 4);
}

// The kernel reads its sizes, which from code object version 5 on are hidden arguments.
CASE(compiled_as_it_runs) {
  OK(hipInit(0));
  CHECK(dlopen(getenv("COMPILER"), RTLD_NOW | RTLD_GLOBAL));
  const char *source = R"(__device__ unsigned bias = 3;
  extern "C" __global__ void sizes(unsigned *out) {
    extern __shared__ unsigned staged[];
    unsigned id = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
    staged[threadIdx.x] = gridDim.x * 1000 + gridDim.y * 100 + blockDim.x;
    out[id] = staged[threadIdx.x] + bias;
  })";
  for (char version : std::string(getenv("VERSIONS"))) {
    std::string option = std::string("-mcode-object-version=") + version;
    const char *options[] = {option.c_str()};
    void *program;
    size_t size;
    OK(newer("hiprtcCreateProgram", &program, source, "sizes.hip", 0, nullptr, nullptr));
    OK(newer("hiprtcCompileProgram", program, 1, options));
    OK(newer("hiprtcGetCodeSize", program, &size));
    std::vector<char> code(size);
    OK(newer("hiprtcGetCode", program, code.data()));
    hipModule_t module;
    hipFunction_t function;
    OK(hipModuleLoadData(&module, code.data()));
    OK(hipModuleGetFunction(&function, module, "sizes"));
    unsigned *out = on_device(192);
    void *arguments[] = {&out};
    OK(hipModuleLaunchKernel(function, 3, 2, 1, 32, 1, 1, 128, nullptr, arguments, nullptr));
    CHECK(download(out, 192)[191] == 3235);
  }
}
