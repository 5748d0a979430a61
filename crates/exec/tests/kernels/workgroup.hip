// What the work-items of a workgroup do together: LDS, barriers, shuffles and atomics.
#include "prelude.h"

#ifndef __HIP__
template <class T> T __shfl(T value, int lane) {
    static T values[WORKGROUP];
    values[this_item] = value;
    __syncthreads();
    value = values[this_item / WAVE * WAVE + lane % WAVE];
    __syncthreads();
    return value;
}
template <class T> T __shfl_xor(T value, int mask) { return __shfl(value, this_item % WAVE ^ mask); }
template <class T> T __shfl_up(T value, u32 by) {
    return __shfl(value, this_item % WAVE >= by ? this_item - by : this_item);
}
template <class T> T __shfl_down(T value, u32 by) {
    return __shfl(value, this_item % WAVE + by < WAVE ? this_item + by : this_item);
}
u64 __ballot(int vote) {
    u64 votes = u64(vote != 0) << this_item % WAVE;
    for (int mask = 1; mask < WAVE; mask *= 2) votes |= __shfl_xor(votes, mask);
    return votes;
}
int __any(int vote) { return __ballot(vote) != 0; }
int __all(int vote) { return __ballot(!vote) == 0; }
u32 __lane_id() { return this_item % WAVE; }

template <class T, class F> T update(T *address, F change) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    T old = *address;
    *address = change(old);
    pthread_mutex_unlock(&mutex);
    return old;
}
#define ATOMIC(name, result) \
    template <class T> T name(T *address, T a, T b = 0) { return update(address, [=](T old) { return result; }); }
ATOMIC(atomicAdd, old + a)
ATOMIC(atomicSub, old - a)
ATOMIC(atomicAnd, old & a)
ATOMIC(atomicOr, old | a)
ATOMIC(atomicXor, old ^ a)
ATOMIC(atomicMin, a < old ? a : old)
ATOMIC(atomicMax, a > old ? a : old)
ATOMIC(atomicExch, a)
ATOMIC(atomicCAS, old == a ? b : old)
ATOMIC(atomicInc, old >= a ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > a ? a : old - 1)
ATOMIC(unsafeAtomicAdd, old + a)
#endif

// HIP shuffles with ds_bpermute_b32, which on gfx11 stays within each half of a wave of 64.
#if !defined(__GFX11__) || WAVE == 32
KERNEL(shuffles) {
    u32 value = in[0], total = value;
    out << __shfl(value, in[1] % WAVE) << __shfl(value, 5) << __shfl_up(value, 3) << __shfl_down(value, 17);
    for (int mask = WAVE / 2; mask > 0; mask /= 2) total += __shfl_xor(total, mask);
    out << total;
}
#endif

KERNEL(votes_and_near_shuffles) {
    out << __shfl_xor(u32(in[0]), 16) << __shfl_xor(double(in[2]), 9) << __lane_id();
    out << __ballot(in[3] & 1) << __any(in[3] % 97 == 5) << __all(in[3] % 97 != 6);
}

template <class T> FUNCTION T from(const u64 *in) {
    T value;
    __builtin_memcpy(&value, in, sizeof value);
    return value;
}

template <class T> FUNCTION inline void exchange(const u64 *in, Out &out, u32 id) {
    __shared__ T shared[3 * WORKGROUP];
    shared[id] = from<T>(in);
    shared[WORKGROUP + 2 * id] = from<T>(in + 1);
    shared[WORKGROUP + 2 * id + 1] = from<T>(in + 2);
    __syncthreads();
    u32 other = in[3] % WORKGROUP;
    T values[] = {shared[other], shared[other + 1], shared[other + 64], shared[WORKGROUP - 1 - id], shared[7],
        shared[id / 16]};
    for (T value : values) out << u64(value);
}

struct alignas(16) Quad {
    u32 words[4];
    FUNCTION operator u64() const { return words[0] + 3 * u64(words[1]) + 5 * u64(words[2]) + 7 * u64(words[3]); }
};

KERNEL(lds_widths) {
    exchange<i8>(in, out, id);
    exchange<u8>(in, out, id);
    exchange<i16>(in, out, id);
    exchange<u16>(in, out, id);
    exchange<u32>(in, out, id);
    exchange<u64>(in, out, id);
    exchange<Quad>(in, out, id);
}

KERNEL(prefix_sum) {
    __shared__ u64 sums[WORKGROUP];
    sums[id] = in[0];
    for (u32 distance = 1; distance < WORKGROUP; distance *= 2) {
        __syncthreads();
        u64 before = id >= distance ? sums[id - distance] : 0;
        __syncthreads();
        sums[id] += before;
    }
    out << sums[id];
}

using ull = unsigned long long;

struct Cells {
    u32 words[10];
    i32 signed_words[2];
    ull longs[5];
    float singles[2];
    double doubles[2];
};

// Only results that do not depend on the order of the work-items are compared.
FUNCTION inline __attribute__((always_inline)) void atomics(Cells *shared, Cells *own, const u64 *in, Out out, u32 id) {
    *own = {};
    if (id == 0) *shared = {{0, 0, ~0u, 0, 0, ~0u}, {}, {0, 0, ~0ull}};
    __syncthreads();
    Cells *both[] = {shared, own};
#pragma unroll
    for (Cells *cells : both) {
        u32 *words = cells->words, a = in[0];
        atomicAdd(words, a), atomicSub(words + 1, a), atomicAnd(words + 2, a | 0xff00ff),
            atomicOr(words + 3, a & 0x1111);
        atomicXor(words + 4, a), atomicMin(words + 5, a | 8), atomicMax(words + 6, a / 3),
            atomicInc(words + 7, 50u), atomicDec(words + 8, 50u);
        for (u32 old = 0, seen; (seen = atomicCAS(words + 9, old, old + (a & 255))) != old;) old = seen;
        atomicMin(cells->signed_words, i32(a)), atomicMax(cells->signed_words + 1, i32(a));
        ull *longs = cells->longs, b = in[1];
        atomicAdd(longs, b), atomicMax(longs + 1, b / 3), atomicMin(longs + 2, b | 8), atomicXor(longs + 3, b);
        atomicAdd(cells->singles, float(a & 255)), atomicAdd(cells->doubles, double(a));
#ifndef __gfx908__
        unsafeAtomicAdd(cells->singles + 1, float(a & 255)), unsafeAtomicAdd(cells->doubles + 1, double(a));
#else
        atomicAdd(cells->singles + 1, float(a & 255)), atomicAdd(cells->doubles + 1, double(a));
#endif
    }
    out << atomicAdd(own->words, 5u) << atomicExch(own->words, 9u) << atomicCAS(own->words, 9u, 1u);
    out << atomicCAS(own->words, 9u, 2u);
    out << atomicExch(own->longs, ull(in[2])) << atomicCAS(own->longs, ull(in[2]), ull(in[3]));
    out << atomicOr(own->longs, 1ull);
    __syncthreads();
    for (u32 word : shared->words) out << word;
    for (i32 word : shared->signed_words) out << word;
    for (ull word : shared->longs) out << word;
    out << shared->singles[0] << shared->singles[1] << shared->doubles[0] << shared->doubles[1];
}

KERNEL(lds_atomics) {
    __shared__ Cells cells[WORKGROUP + 1];
    atomics(cells + WORKGROUP, cells + id, in, out, id);
}

// The cells lie among outputs that are otherwise unused.
KERNEL(global_atomics) { atomics((Cells *)(out.next - id * OUTPUTS + 32), (Cells *)(out.next + 48), in, out, id); }
