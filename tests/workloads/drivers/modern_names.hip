// Kernels whose mangled names use what C++20 and the GPU's number types add. Each adds 1 to a count.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <type_traits>

template <class Number> __global__ void typed(int *count, Number *) { ++*count; }
template <auto... Values> __global__ void valued(int *count) { ++*count; }

template <class Type>
concept Small = sizeof(Type) < 16 && requires(Type value) { value + value; };

template <Small Type> __global__ void constrained(int *count, Type)
  requires(alignof(Type) > 1 || std::is_same_v<Type, char>)
{
  ++*count;
}

template <int Width, class... Types>
__global__ void enabled(std::enable_if_t<(Width / 2 > 1) && (... && (sizeof(Types) << 1 < 99)), int> *count, Types...) {
  ++*count;
}

namespace {
template <class Body> __global__ void apply(Body body) { body(1); }
}  // namespace

struct Tile {
  int rows;
  float scale;
  char label[4];
};

struct Counter {
  int *count;
  void operator<(int) const { apply<<<1, 1>>>([count = count] __device__(int step) { *count += step; }); }
  void operator>>(int) && { apply<<<1, 1>>>([count = count] __device__(auto step) { *count += step; }); }
  void operator()() { apply<<<1, 1>>>([count = count]<Small Step>(Step step) { *count += step; }); }
};

__device__ void helper(int (&)[3]) {}

template <class... Numbers> static void launch_typed(int *count) {
  ([&] { typed<Numbers><<<1, 1>>>(count, nullptr); }(), ...);
}

int main() {
  int *count;
  if (hipHostMalloc(&count, sizeof *count) != hipSuccess) return 1;
  *count = 0;
  launch_typed<_Float16, __bf16, unsigned _BitInt(4), short __attribute__((ext_vector_type(8))), double2>(count);
  valued<4096ul, -1, true, 'x', 0.5f, nullptr, helper, &Tile::scale, Tile{2, -1.5f, "mfm"}><<<1, 1>>>(count);
  constrained<<<1, 1>>>(count, 1.0);
  enabled<8><<<1, 1>>>(count, 'a', 2L);
  Counter{count}.operator<(0);
  Counter{count} >> 0;
  Counter{count}();
  std::puts(hipDeviceSynchronize() == hipSuccess && *count == 11 ? "passed" : "a kernel did not run");
}
