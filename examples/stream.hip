// The four loops of the STREAM bandwidth benchmark (copy, scale, add, triad) over three arrays of doubles.
//
//     stream [ELEMENTS [REPEATS]]        HIPTracer's benchmark: stream 67108864 20
//
// Unlike that benchmark, this uploads the scalar (8 bytes) and reads all three arrays back.
#include <cmath>

#include "example.h"

constexpr unsigned BLOCK = 192;
constexpr double FIRST_A = 2.0, FIRST_B = 0.5, FIRST_C = 0.5, SCALAR = 3.0;

__device__ inline unsigned element() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void stream_fill(double* out, double value, unsigned count) {
    const unsigned i = element();
    if (i < count) out[i] = value;
}

__global__ void stream_copy(double* out, const double* in, unsigned count) {
    const unsigned i = element();
    if (i < count) out[i] = in[i];
}

__global__ void stream_scale(double* out, const double* in, const double* scalar, unsigned count) {
    const unsigned i = element();
    if (i < count) out[i] = *scalar * in[i];
}

__global__ void stream_add(double* out, const double* left, const double* right, unsigned count) {
    const unsigned i = element();
    if (i < count) out[i] = left[i] + right[i];
}

// The fused operation is spelt out, here and on the CPU, so that both round alike whatever the compiler contracts.
__global__ void stream_triad(double* out, const double* left, const double* right, const double* scalar,
                             unsigned count) {
    const unsigned i = element();
    if (i < count) out[i] = fma(*scalar, right[i], left[i]);
}

static void finish_launch() {
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
}

static float run(unsigned count, unsigned repeats, Verdict& verdict) {
    const DeviceArray<double> a(count), b(count), c(count), scalar(std::vector<double>{SCALAR});
    const unsigned grid = blocks_for(count, BLOCK);
    stream_fill<<<grid, BLOCK>>>(a.data(), FIRST_A, count);
    CHECK(hipGetLastError());
    stream_fill<<<grid, BLOCK>>>(b.data(), FIRST_B, count);
    CHECK(hipGetLastError());
    stream_fill<<<grid, BLOCK>>>(c.data(), FIRST_C, count);
    finish_launch();

    Stopwatch stopwatch;
    for (unsigned repeat = 0; repeat < repeats; repeat++) {
        stream_copy<<<grid, BLOCK>>>(c.data(), a.data(), count);
        finish_launch();
        stream_scale<<<grid, BLOCK>>>(b.data(), c.data(), scalar.data(), count);
        finish_launch();
        stream_add<<<grid, BLOCK>>>(c.data(), a.data(), b.data(), count);
        finish_launch();
        stream_triad<<<grid, BLOCK>>>(a.data(), b.data(), c.data(), scalar.data(), count);
        finish_launch();
    }
    const float ms = stopwatch.elapsed_ms();

    double last_a = FIRST_A, last_b = FIRST_B, last_c = FIRST_C;
    for (unsigned repeat = 0; repeat < repeats; repeat++) {
#pragma clang fp contract(off)
        last_b = SCALAR * last_a;
        last_c = last_a + last_b;
        last_a = std::fma(SCALAR, last_c, last_b);
    }
    verdict.compare("a", a.download(), [&](size_t) { return last_a; });
    verdict.compare("b", b.download(), [&](size_t) { return last_b; });
    verdict.compare("c", c.download(), [&](size_t) { return last_c; });
    return ms;
}

int main(int argc, char** argv) {
    unsigned count = 1 << 20, repeats = 2;
    // Each repeat multiplies the values by 15, so many more would overflow.
    parse_arguments(argc, argv, {{"ELEMENTS", &count, 1, 1 << 30}, {"REPEATS", &repeats, 1, 250}}, "67108864 20");

    Verdict verdict;
    const float ms = run(count, repeats, verdict);
    return verdict.report("stream", ms);
}
