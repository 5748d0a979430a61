// Allocation, copies and fills.
#include <hip/hip_runtime.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "check.h"

__global__ void increment(unsigned char *bytes, size_t size) {
  size_t index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < size) bytes[index]++;
}

static unsigned char *device_memory(size_t size) {
  unsigned char *memory;
  OK(hipMalloc(&memory, size));
  return memory;
}

static Bytes download(const void *memory, size_t size) {
  Bytes bytes(size);
  OK(hipMemcpy(bytes.data(), memory, size, hipMemcpyDefault));
  return bytes;
}

// Shows that copies and kernels both reach `memory`.
static void exercise(void *memory, size_t size) {
  Bytes bytes = noise(size, size);
  OK(hipMemcpy(memory, bytes.data(), size, hipMemcpyDefault));
  increment<<<(size + 255) / 256, 256>>>(static_cast<unsigned char *>(memory), size);
  OK(hipDeviceSynchronize());
  for (auto &byte : bytes) byte++;
  CHECK(download(memory, size) == bytes);
}

// The runtimes choose among the CPU, kernels and the copy engine by size, alignment and the kind of host memory.
CASE(copies) {
  const size_t room = 6 << 20;
  unsigned char *first = device_memory(room), *second = device_memory(room), *pinned;
  Bytes pageable(room), registered(room);
  OK(hipHostMalloc(&pinned, room));
  OK(hipHostRegister(registered.data(), room, hipHostRegisterDefault));
  unsigned seed = 0;
  for (unsigned char *host : {pageable.data(), pinned, registered.data()})
    for (size_t size : {1, 4, 4099, 65536, 300001, 5 << 20})
      for (size_t shift : {0, 3}) {
        if (shift && size > 1 << 20) continue;
        Bytes expected = noise(size, ++seed);
        memcpy(host, expected.data(), size);
        OK(hipMemcpy(first + shift, host, size, hipMemcpyHostToDevice));
        OK(hipMemcpy(second, first + shift, size, hipMemcpyDeviceToDevice));
        memset(host, 0x5a, shift + size + 1);
        OK(hipMemcpy(host + shift, second, size, hipMemcpyDeviceToHost));
        CHECK(memcmp(host + shift, expected.data(), size) == 0 && host[shift + size] == 0x5a);
      }
  OK(hipHostUnregister(registered.data()));
}

CASE(fills) {
  const size_t room = 1 << 20;
  unsigned char *memory = device_memory(room);
  Bytes expected = noise(room, 1);
  OK(hipMemcpy(memory, expected.data(), room, hipMemcpyHostToDevice));
  int value = 0;
  for (size_t size : {700001, 4096, 33}) {
    value += 7;
    OK(hipMemset(memory + value, value, size));
    memset(&expected[value], value, size);
  }
  OK(hipMemsetD32(memory + 800000, 0x01020304, 1000));
  for (size_t index = 0; index < 4000; index++) expected[800000 + index] = 4 - index % 4;
  CHECK(download(memory, room) == expected);
}

CASE(pinned_and_registered) {
  const size_t size = 100000;
  void *pinned, *alias;
  OK(hipHostMalloc(&pinned, size));
  exercise(pinned, size);
  Bytes own(size + 1, 7);
  OK(hipHostRegister(&own[1], size, hipHostRegisterMapped));
  OK(hipHostGetDevicePointer(&alias, &own[1], 0));
  increment<<<(size + 255) / 256, 256>>>(static_cast<unsigned char *>(alias), size);
  OK(hipDeviceSynchronize());
  CHECK(own[0] == 7 && own[1] == 8 && own[size] == 8);
  OK(hipHostUnregister(&own[1]));
}

CASE(managed) {
  const size_t size = 300000;
  for (int round = 0; round < 3; round++) {
    unsigned char *memory;
    OK(hipMallocManaged(&memory, size));
    memset(memory, round, size);
    OK(hipMemAdvise(memory, size, hipMemAdviseSetPreferredLocation, 0));
    OK(hipMemPrefetchAsync(memory, size, 0, nullptr));
    increment<<<(size + 255) / 256, 256>>>(memory, size);
    OK(hipDeviceSynchronize());
    CHECK(Bytes(memory, memory + size) == Bytes(size, round + 1));
    int location = -7;
    OK(hipMemRangeGetAttribute(&location, sizeof location, hipMemRangeAttributePreferredLocation, memory, size));
    CHECK(location == 0);
    OK(hipFree(memory));
  }
}

CASE(stream_ordered) {
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  for (size_t size : {100, 300000, 5000}) {
    void *memory;
    OK(hipMallocAsync(&memory, size, stream));
    exercise(memory, size);
    OK(hipFreeAsync(memory, stream));
  }
  OK(hipDeviceSynchronize());
}

// One piece of memory at two addresses. It needs ROCm 6, whose structures are spelt out since the headers may be older.
CASE(virtual_memory) {
  const size_t size = 2 << 20;
  struct { int pinned = 1, handle_type = 0, on_device = 1, device = 0; void *unused[2] = {}; } properties;
  struct { int on_device = 1, device = 0, read_write = 3; } access;
  hipMemGenericAllocationHandle_t handle;
  unsigned char *base;
  OK(hipMemAddressReserve(reinterpret_cast<void **>(&base), 2 * size, 0, nullptr, 0));
  OK(hipMemCreate(&handle, size, reinterpret_cast<hipMemAllocationProp *>(&properties), 0));
  Bytes seen[2];
  for (int half : {0, 1}) {
    unsigned char *address = base + half * size;
    OK(hipMemMap(address, size, 0, handle, 0));
    OK(hipMemSetAccess(address, size, reinterpret_cast<hipMemAccessDesc *>(&access), 1));
    if (half == 0) exercise(address, 100000);
    seen[half] = download(address, size);
    OK(hipMemUnmap(address, size));
  }
  CHECK(seen[0] == seen[1]);
  OK(hipMemRelease(handle));
  OK(hipMemAddressFree(base, 2 * size));
}

// The bytes of the system's memory that back device memory.
static size_t resident_bytes() {
  for (int fd = 0; fd < 1024; fd++) {
    char target[64] = {};
    struct stat status;
    std::string link = "/proc/self/fd/" + std::to_string(fd);
    if (readlink(link.c_str(), target, sizeof target - 1) > 0 && strstr(target, "memfd:hiptracer-vgpu ") &&
        fstat(fd, &status) == 0)
      return status.st_blocks * 512;
  }
  failed("the driver's file is open", __FILE__, __LINE__, 0);
}

CASE(running_out_and_freeing) {
  const size_t size = 64 << 20;
  void *too_much;
  CHECK(hipMalloc(&too_much, size_t(17) << 30) == hipErrorOutOfMemory);
  unsigned char *memory = device_memory(size);
  OK(hipMemcpy(memory, Bytes(size, 1).data(), size, hipMemcpyHostToDevice));
  size_t full = resident_bytes();
  OK(hipFree(memory));
  CHECK(full >= size && resident_bytes() <= full - size);
}

CASE(host_reads_device_memory) {
  unsigned char *memory = device_memory(1 << 20);
  exercise(memory, 1 << 16);
  unsigned char expected = download(memory, 1)[0];
  puts("touching");
  CHECK(*static_cast<volatile unsigned char *>(memory) == expected);
}

CASE(several_devices) {
  const size_t size = 200000;
  int count;
  OK(hipGetDeviceCount(&count));
  CHECK(count == 3);
  unsigned char *memory[3];
  for (int device = 0; device < count; device++) {
    OK(hipSetDevice(device));
    exercise(memory[device] = device_memory(size + device), size + device);
  }
  Bytes expected = download(memory[0], size);
  OK(hipMemcpyPeer(memory[2], 2, memory[0], 0, size));
  OK(hipDeviceSynchronize());
  CHECK(download(memory[2], size) == expected);
}

static void touch_peer(bool enabled) {
  int possible;
  OK(hipDeviceCanAccessPeer(&possible, 1, 0));
  CHECK(possible);
  OK(hipSetDevice(1));
  if (enabled) OK(hipDeviceEnablePeerAccess(0, 0));
  OK(hipSetDevice(0));
  unsigned char *memory = device_memory(4 << 20);
  OK(hipSetDevice(1));
  exercise(memory, 1000);
}

CASE(peer_access) { touch_peer(true); }
CASE(peer_access_not_enabled) { touch_peer(false); }
