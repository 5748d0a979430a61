// Divergence, calls, and private arrays in registers and in scratch.
#include "prelude.h"

#define CALLED FUNCTION __attribute__((noinline))

KERNEL(divergent_loops) {
    u32 steps = 0;
    for (u32 n = in[0] % 200 + 1; n != 1; steps++) {
        if (steps == in[1] % 90) break;
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    out << steps;
    switch (in[2] % 5) {
    case 0: out << in[0] + 1; break;
    case 1: out << in[1] * 3; [[fallthrough]];
    case 3: out << steps * 7; break;
    default: return;
    }
    for (u32 i = 0; i < all[0] % 7; i++)
        for (u32 j = i; j < in[3] % 5; j++) out << i * 10 + j;
}

template <class T, int N> FUNCTION inline void indexed(const u64 *in, const u64 *all, Out &out) {
    T array[N];
    for (int i = 0; i < N; i++) array[i] = T(in[i % 4] >> i % 16);
    array[in[0] % N] = T(in[1]);
    array[all[1] % N] ^= T(in[2]);
    out << array[in[2] % N] << array[all[0] % N] << array[in[3] % N];
}

KERNEL(private_arrays) {
    indexed<u32, 16>(in, all, out);
    indexed<u32, 100>(in, all, out);
    indexed<i8, 37>(in, all, out);
    indexed<i16, 50>(in, all, out);
    indexed<u64, 40>(in, all, out);
}

struct __attribute__((packed)) Unaligned {
    u8 tag;
    u32 word;
    u64 wide;
    u16 half;
};

CALLED u64 sum(const Unaligned *fields) { return fields->tag + fields->word + fields->wide + fields->half; }

// One flat instruction reaches scratch in some lanes, LDS in others and global memory in the rest.
KERNEL(generic_pointers) {
    __shared__ Unaligned shared[WORKGROUP];
    Unaligned own[2] = {{1, u32(in[0]), in[1], u16(in[2])}, {2, u32(in[3]), in[2], u16(in[1])}};
    shared[id] = {3, u32(in[1]), in[0], u16(in[3])};
    const Unaligned *choices[] = {&own[in[1] & 1], &shared[id], (const Unaligned *)((const char *)in + 3)};
    out << sum(choices[id % 3]);
}

struct Large {
    u32 words[24];
};

CALLED Large rotate(Large value, u32 by) {
    Large result;
    for (u32 i = 0; i < 24; i++) result.words[(i + by) % 24] = value.words[i];
    return result;
}

CALLED u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
CALLED u32 triple(u32 n) { return 3 * n; }

KERNEL(calls) {
    Large value;
    for (u32 i = 0; i < 24; i++) value.words[i] = in[i % 4] + i;
    out << rotate(value, in[0] % 24).words[in[1] % 24] << fibonacci(in[2] % 9);
    u32 (*volatile function)(u32) = fibonacci;
    if (in[3] & 1) function = triple;
    out << function(in[0] % 6);
}

KERNEL(access_widths) {
    using Three = u32 __attribute__((ext_vector_type(3), aligned(8)));
    using Four = u32 __attribute__((ext_vector_type(4), aligned(8)));
    const char *bytes = (const char *)in;
    out << i8(bytes[id % 32]) << u8(bytes[id % 31]) << as<i16>(*(const u16 __attribute__((may_alias)) *)(bytes + 6));
    Four four;
    Three three;
    __builtin_memcpy(&four, all + id * 2, 16);
    __builtin_memcpy(&three, bytes + 4, 12);
    __builtin_memcpy(out.next, &four, 16);
    __builtin_memcpy(out.next + 2, &three, 12);
    __builtin_memcpy((char *)(out.next + 4) + id % 7, bytes + 2, 2);
    ((char *)(out.next + 6))[id % 8] = u32(in[1]) >> 16;
}
