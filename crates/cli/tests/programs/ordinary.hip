// Right programs whose threads, host functions and kernels wait for each other. Each checks its own results.
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "kernels.h"

using Flag = volatile unsigned;

extern "C" __global__ void twice(unsigned *to, const unsigned *from) { to[threadIdx.x] = 2 * from[threadIdx.x]; }

// It says that it has begun, and ends when it is told to.
extern "C" __global__ void linger(Flag *begun, Flag *may_end) {
  *begun = 1;
  __threadfence_system();
  while (!*may_end) {}
}

static unsigned *zeros(size_t count) {
  unsigned *values = pinned(count);
  std::fill(values, values + count, 0);
  return values;
}

// A thread fills the next batch while kernels use this one.
CASE(loader) {
  unsigned *batches[] = {pinned(64), pinned(64)}, *loss = zeros(64), *values = on_device(64);
  for (unsigned round = 0; round < 6; round++) {
    std::thread loader([&] { std::fill_n(batches[(round + 1) % 2], 64, 100 + round); });
    twice<<<1, 64>>>(values, batches[round % 2]);
    twice<<<1, 64>>>(loss, values);
    OK(hipDeviceSynchronize());
    CHECK(loss[1] == 4 * (round ? 99 + round : 1));
    loader.join();
  }
}

// The thread writes the very allocation that a running kernel writes. The kernel waits for the thread.
CASE(neighbour) {
  unsigned *both = zeros(1024), *values = on_device(64);
  std::thread other([=] {
    while (!static_cast<Flag *>(both)[0]) usleep(100);
    std::fill_n(both + 512, 64, 7);
    static_cast<Flag *>(both)[1] = 1;
  });
  linger<<<1, 1>>>(both, both + 1);
  OK(hipDeviceSynchronize());
  other.join();
  twice<<<1, 64>>>(values, both + 512);
  CHECK(download(values, 64)[0] == 14);
}

extern "C" __global__ void count_to(Flag *begun, unsigned *end, unsigned count) {
  *begun = 1;
  __threadfence_system();
  for (unsigned at = 0; at < count; at++) asm volatile("" : "+v"(at));
  *end = count;
}

// The same with a kernel that does not wait for the thread.
CASE(bystander) {
  unsigned *both = zeros(1024), *values = on_device(64);
  std::thread other([=] {
    while (!static_cast<Flag *>(both)[0]) std::this_thread::yield();
    std::fill_n(both + 512, 64, 7);
  });
  count_to<<<1, 1>>>(both, both + 1, 300000);
  OK(hipDeviceSynchronize());
  other.join();
  twice<<<1, 64>>>(values, both + 512);
  CHECK(download(values, 64)[0] == 14);
}

// It learns of each download by polling, and changes the buffer at once.
CASE(polling) {
  hipStream_t stream = new_stream();
  unsigned *values = upload(Words(64));
  Flag *seen = zeros(64);
  for (unsigned round = 0, expected = 1; round < 15; round++, expected = expected * 3 + 1) {
    launch_step(values, 64, 1, stream);
    seen[63] = 0;
    OK(hipMemcpyAsync(const_cast<unsigned *>(seen), values, 256, hipMemcpyDeviceToHost, stream));
    while (!seen[63]) {}
    CHECK(seen[63] == expected);
    seen[0] = 0;
  }
  OK(hipStreamSynchronize(stream));
}

// The CPU writes device memory through the BAR: before any kernel has had it, and between two kernels.
CASE(written_through_the_bar) {
  unsigned *first = on_device(64), *second = upload(counting(64)), *values = on_device(64);
  for (unsigned at = 0; at < 64; at++) first[at] = at + 3;
  twice<<<1, 64>>>(values, first);
  CHECK(download(values, 64)[63] == 132);
  launch_step(second, 64, 1);
  OK(hipDeviceSynchronize());
  first[40] = 1, second[0] = 5, second[50] = 6;
  twice<<<1, 64>>>(values, first);
  CHECK(download(values, 64)[40] == 2);
  twice<<<1, 64>>>(values, second);
  CHECK(download(values, 64)[50] == 12);
}

// The CPU fills allocations that only later kernels, or only a download, are given.
CASE(filled_through_the_bar_for_later) {
  unsigned *early = on_device(64), *late = on_device(64), *values = upload(counting(64));
  early[0] = 3;
  launch_step(values, 64, 1);
  OK(hipDeviceSynchronize());
  late[0] = 4;
  twice<<<1, 64>>>(values, early);
  CHECK(download(values, 64)[0] == 6);
  twice<<<1, 64>>>(values, late);
  CHECK(download(values, 64)[0] == 8);
  unsigned *only_downloaded = on_device(64);
  only_downloaded[0] = 5;
  CHECK(download(only_downloaded, 64)[0] == 5);
}

// The CPU changes one word of a kernel's output, and the program reads nothing else that depends on the kernel.
static void change_an_output(size_t room, size_t second) {
  unsigned *values = upload(counting(room));
  launch_step(values, 64, 1);
  OK(hipDeviceSynchronize());
  values[0] = values[second] = 9;
  CHECK(download(values, 64)[63] == 190);
}

CASE(small_output_changed) { change_an_output(64, 50); }
CASE(large_output_changed_in_the_sample) { change_an_output(1 << 16, 1); }
CASE(large_output_changed_elsewhere) { change_an_output(1 << 16, 50); }

// The CPU fills memory after a fill, and memory from a stream's pool.
CASE(filled_after_other_calls) {
  unsigned *cleared = on_device(64), *pooled, *values = on_device(64);
  OK(hipMemset(cleared, 0, 256));
  OK(hipMallocAsync(reinterpret_cast<void **>(&pooled), 256, new_stream()));
  OK(hipDeviceSynchronize());
  cleared[40] = 3;
  // Newer releases map a pool for GPUs alone, which makes this `write` fail.
  int ends[2];
  CHECK(pipe(ends) == 0);
  if (write(ends[1], pooled, 4) == 4) pooled[40] = 4;
  else OK(hipMemsetD32(reinterpret_cast<hipDeviceptr_t>(pooled + 40), 4, 1));
  twice<<<1, 64>>>(values, cleared);
  CHECK(download(values, 64)[40] == 6);
  twice<<<1, 64>>>(values, pooled);
  CHECK(download(values, 64)[40] == 8);
}

// Threads fill allocations of their own while the others launch.
CASE(filled_by_threads) {
  auto work = [] {
    unsigned *values = on_device(64);
    values[0] = 1;
    launch_step(values, 64, 0);
    CHECK(download(values, 64)[0] == 3);
  };
  std::thread threads[] = {std::thread(work), std::thread(work), std::thread(work)};
  for (auto &thread : threads) thread.join();
}

// The CPU writes single words far from every sample: before a kernel, between two, and before a download.
CASE(sparse_writes_through_the_bar) {
  unsigned *values = on_device(1 << 16);
  values[1500] = 1;
  launch_step(values, 4096, 0);
  OK(hipDeviceSynchronize());
  OK(hipMemset(values, 0, 64));
  values[1600] = 2;
  launch_step(values, 4096, 0);
  OK(hipDeviceSynchronize());
  values[1700] = 5;
  Words result = download(values, 4096);
  CHECK(result[1500] == 9 && result[1600] == 6 && result[1700] == 5);
}

extern "C" __global__ void write_at_complement(unsigned long complement) { *reinterpret_cast<unsigned *>(~complement) = 7; }

// A kernel works out the address of an allocation, which a copy is the first to name.
CASE(device_address_worked_out) {
  unsigned *hidden = on_device(64), *copy = on_device(64);
  write_at_complement<<<1, 1>>>(~reinterpret_cast<unsigned long>(hidden));
  OK(hipDeviceSynchronize());
  OK(hipMemcpy(copy, hidden, 256, hipMemcpyDeviceToDevice));
  CHECK(download(copy, 64)[0] == 7);
}

// With no wait in between, nothing shows that it was the CPU, and not the first kernel, that filled `input`.
CASE(filled_beside_a_kernel) {
  unsigned *input = on_device(64), *values = upload(counting(64));
  launch_step(values, 64, 1);
  input[0] = 4;
  twice<<<1, 64>>>(values, input);
  CHECK(download(values, 64)[0] == 8);
}

CASE(pinned_address_worked_out) {
  unsigned *hidden = pinned(64);
  write_at_complement<<<1, 1>>>(~reinterpret_cast<unsigned long>(hidden));
  OK(hipDeviceSynchronize());
  CHECK(hidden[0] == 7);
}

// Its only result is read through the BAR, as PyTorch's item does.
CASE(read_through_the_bar) {
  hipStream_t stream = new_stream();
  unsigned *values = upload(counting(64, 2));
  launch_step(values, 64, 1, stream);
  OK(hipStreamSynchronize(stream));
  CHECK(*static_cast<Flag *>(values) == 7);
}

__device__ unsigned *kept;
extern "C" __global__ void keep(unsigned **table, unsigned *first, unsigned *second) { *table = first, kept = second; }
extern "C" __global__ void use_kept(unsigned **table) { (*table)[threadIdx.x] += kept[threadIdx.x]; }

// A kernel, and no upload, puts the addresses of pinned memory where the next kernel finds them.
CASE(pointers_that_a_kernel_keeps) {
  unsigned *first = pinned(64), *second = pinned(64), **table = on_device<unsigned *>(1);
  keep<<<1, 1>>>(table, first, second);
  OK(hipDeviceSynchronize());
  second[3] = 40;
  use_kept<<<1, 64>>>(table);
  OK(hipDeviceSynchronize());
  CHECK(first[3] == 43);
}

extern "C" __global__ void converse(Flag *box, unsigned rounds, unsigned *sum) {
  for (unsigned round = 1; round <= rounds; round++) {
    while (box[0] != round) {}
    *sum += round;
    box[1] = round;
    __threadfence_system();
  }
}

CASE(conversation) {
  Flag *box = zeros(2);
  unsigned *sum = upload({0});
  converse<<<1, 1>>>(box, 3, sum);
  for (unsigned round = 1; round <= 3; round++)
    for (box[0] = round; box[1] != round;) usleep(100);
  CHECK(download(sum, 1)[0] == 6);
}

extern "C" __global__ void await_value(Flag *flag, unsigned *seen) {
  while (!*flag) {}
  *seen = *flag;
}

extern "C" __global__ void set_value(Flag *flag) { *flag = 5, __threadfence_system(); }

// Copies both ways stand behind a kernel that waits for a later one.
CASE(kernel_waits_for_a_later_one) {
  hipStream_t early = new_stream(), late = new_stream();
  unsigned *flag = upload({0}), *seen = on_device(2), *given = pinned(1, 9), *result = zeros(2);
  await_value<<<1, 1, 0, early>>>(flag, seen);
  OK(hipMemcpyAsync(seen + 1, given, 4, hipMemcpyHostToDevice, early));
  OK(hipMemcpyAsync(result, seen, 8, hipMemcpyDeviceToHost, early));
  set_value<<<1, 1, 0, late>>>(flag);
  OK(hipDeviceSynchronize());
  CHECK(result[0] == 5 && result[1] == 9);
}

extern "C" __global__ void meet(unsigned *own, unsigned *other) {
  __hip_atomic_store(other, 1, __ATOMIC_SEQ_CST, __HIP_MEMORY_SCOPE_SYSTEM);
  while (!__hip_atomic_load(own, __ATOMIC_SEQ_CST, __HIP_MEMORY_SCOPE_SYSTEM)) {}
}

// As the kernels of an all-reduce do.
CASE(two_gpus_wait_for_each_other) {
  unsigned *flags[2];
  for (int device : {0, 1}) {
    OK(hipSetDevice(device));
    OK(hipDeviceEnablePeerAccess(1 - device, 0));
    flags[device] = upload({0});
  }
  for (int device : {0, 1}) {
    OK(hipSetDevice(device));
    meet<<<1, 1>>>(flags[device], flags[1 - device]);
  }
  for (int device : {0, 1}) {
    OK(hipSetDevice(device));
    CHECK(download(flags[device], 1)[0] == 1);
  }
}

extern "C" __global__ void beat(Flag *may_end, Flag *beats) {
  while (!*may_end) *beats = *beats + 1, __threadfence_system();
}

CASE(heartbeat) {
  Flag *words = zeros(32);
  beat<<<1, 1>>>(words, words + 16);
  while (!words[16]) usleep(100);
  words[0] = 1;
  OK(hipDeviceSynchronize());
}

static std::atomic<bool> has_begun, may_go_on;

static void block(hipStream_t, hipError_t, void *) {
  for (has_begun = true; !may_go_on;) usleep(100);
}

// The function blocks HIP's one thread for callbacks until another stream has done its work.
CASE(host_function_waits_for_another_stream) {
  hipStream_t blocked = new_stream(), other = new_stream();
  unsigned *values = upload(counting(64)), *result = zeros(64);
  launch_step(values, 64, 1, blocked);
  OK(hipStreamSynchronize(blocked));
  OK(hipStreamAddCallback(blocked, block, nullptr, 0));
  while (!has_begun) usleep(100);
  OK(hipMemcpyAsync(result, values, 256, hipMemcpyDeviceToHost, other));
  OK(hipStreamSynchronize(other));
  may_go_on = true;
  OK(hipDeviceSynchronize());
  CHECK(result[2] == 7);
}

// The function holds its stream until all work has been queued, as benchmarks do.
CASE(host_function_is_a_gate) {
  hipStream_t stream = new_stream();
  unsigned *values = upload(counting(64)), *result = zeros(64);
  OK(hipStreamAddCallback(stream, block, nullptr, 0));
  for (int launch = 0; launch < 5; launch++) twice<<<1, 64, 0, stream>>>(result, values);
  may_go_on = true;
  OK(hipStreamSynchronize(stream));
  CHECK(result[2] == 4);
}

// It protects registered memory that it has done with, and the unused half of some that a kernel is given.
CASE(protected_memory) {
  const size_t bytes = 1 << 20;
  unsigned *own[2], *alias, *values = on_device(64);
  for (auto &memory : own) {
    memory = static_cast<unsigned *>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    OK(hipHostRegister(memory, bytes, hipHostRegisterMapped));
    memory[0] = 4;
  }
  OK(hipMemcpy(values, own[0], 256, hipMemcpyHostToDevice));
  OK(hipHostGetDevicePointer(reinterpret_cast<void **>(&alias), own[1], 0));
  CHECK(mprotect(own[0], bytes, PROT_NONE) == 0 && mprotect(own[1] + bytes / 8, bytes / 2, PROT_NONE) == 0);
  launch_step(values, 64, 1);
  twice<<<1, 64>>>(alias, values);
  OK(hipDeviceSynchronize());
  CHECK(own[1][0] == 26);
}

// It is killed at some moment of its loop, as by a scheduler.
CASE(killed) {
  Words inputs(1 << 20, 1);
  unsigned *values = on_device(inputs.size());
  for (unsigned round = 0;; round++) {
    if (round == 3) std::thread([] { usleep(atoi(getenv("MICROSECONDS"))), kill(getpid(), SIGKILL); }).detach();
    inputs[0] = round;
    OK(hipMemcpy(values, inputs.data(), inputs.size() * 4, hipMemcpyHostToDevice));
    launch_step(values, 64, 1);
    CHECK(download(values, 64)[0] == 3 * round + 1);
  }
}

CASE(killed_because_it_hangs) {
  round_trip(64, 1);
  await_value<<<1, 1>>>(upload({0}), on_device(1));
  kill(getpid(), SIGKILL);
}

// One kernel is given the pinned memory, copies use it, and many other kernels have nothing to do with it.
CASE(pinned_memory_that_few_use) {
  unsigned *large = pinned(1 << 20), *staging = pinned(1 << 20), *values = on_device(64);
  twice<<<1, 64>>>(values, large);
  for (int round = 0; round < 50; round++) {
    OK(hipMemcpy(values, staging, 256, hipMemcpyHostToDevice));
    launch_step(values, 64, 1);
  }
  CHECK(download(values, 64)[1] == 4);
}

CASE(many_pinned_buffers) {
  std::vector<unsigned *> buffers(300);
  for (auto &buffer : buffers) buffer = pinned(64);
  for (auto buffer : buffers) launch_step(buffer, 64, 1);
  OK(hipDeviceSynchronize());
}

CASE(much_device_memory) {
  for (int count = 0; count < 2000; count++) on_device(64);
  launch_step(on_device(1 << 28), 64, 1);
  round_trip(64, 1);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_maxrss >> 10);
}
