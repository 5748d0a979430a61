// Lets one source build as HIP, and as a CPU program that gives the expected results.
//
// Each work-item of a KERNEL gets four inputs in `in` and writes up to 64 outputs with `out << value`. The CPU program
// takes a kernel's name and a file of inputs, and prints all outputs. The compiler is given WAVE, the lanes of a wave.
#pragma once
#include <math.h>
#include <stdint.h>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f16 = _Float16;

constexpr int WORKGROUP = 128, INPUTS = 4, OUTPUTS = 64;

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define FUNCTION __device__
#else
#define FUNCTION
#endif

template <class To, class From> FUNCTION To as(From from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

// Which NaN an operation gives differs between processors, so all are written alike.
struct Out {
    u64 *next;
    template <class T> FUNCTION Out &operator<<(T value) { return *next++ = u64(value), *this; }
    FUNCTION Out &operator<<(f16 value) { return *this << (value != value ? u16(0x7e00) : as<u16>(value)); }
    FUNCTION Out &operator<<(float value) { return *this << (value != value ? 0x7fc00000u : as<u32>(value)); }
    FUNCTION Out &operator<<(double value) { return *this << (value != value ? u64(0x7ff8) << 48 : as<u64>(value)); }
};

// `all` holds the inputs of the whole workgroup, so what is read from it at a fixed index is the same in every lane
// and is computed by the scalar unit.
#define BODY(name) FUNCTION void name##_body(const u64 *__restrict in, const u64 *__restrict all, Out out, u32 id)

#ifdef __HIP__

#define KERNEL(name)                                                                                   \
    static inline __attribute__((always_inline)) BODY(name);                                           \
    extern "C" __global__ void name(const u64 *__restrict inputs, u64 *__restrict outputs) {           \
        u32 first = blockIdx.x * blockDim.x, item = first + threadIdx.x;                               \
        name##_body(inputs + item * INPUTS, inputs + first * INPUTS, {outputs + item * OUTPUTS}, threadIdx.x); \
    }                                                                                                  \
    BODY(name)

#else

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Kernel {
    static inline Kernel *last;
    const char *name;
    void (*body)(const u64 *, const u64 *, Out, u32);
    Kernel *previous;
    Kernel(const char *name, decltype(body) body) : name(name), body(body), previous(last) { last = this; }
};

#define KERNEL(name)                          \
    BODY(name);                               \
    Kernel name##_kernel(#name, name##_body); \
    BODY(name)

// A thread stands for each work-item of a workgroup, and they run the workgroups in turn.
#define __shared__ static
thread_local u32 this_item;
pthread_barrier_t barrier;
inline void __syncthreads() { pthread_barrier_wait(&barrier); }

constexpr int MAX_ITEMS = 1 << 14;
u64 inputs[MAX_ITEMS * INPUTS], outputs[MAX_ITEMS * OUTPUTS];
size_t items;
Kernel *chosen;

void *work_item(void *id) {
    this_item = uintptr_t(id);
    for (size_t first = 0; first < items; first += WORKGROUP) {
        size_t item = first + this_item;
        chosen->body(inputs + item * INPUTS, inputs + first * INPUTS, {outputs + item * OUTPUTS}, this_item);
        __syncthreads();
    }
    return nullptr;
}

int main(int, char **argv) {
    for (chosen = Kernel::last; strcmp(chosen->name, argv[1]) != 0;) chosen = chosen->previous;
    items = fread(inputs, sizeof(u64) * INPUTS, MAX_ITEMS, fopen(argv[2], "rb"));
    pthread_t threads[WORKGROUP];
    pthread_barrier_init(&barrier, nullptr, WORKGROUP);
    for (uintptr_t id = 0; id < WORKGROUP; id++)
        if (pthread_create(&threads[id], nullptr, work_item, (void *)id) != 0) abort();
    for (pthread_t thread : threads) pthread_join(thread, nullptr);
    fwrite(outputs, sizeof(u64) * OUTPUTS, items, stdout);
}

#endif
