// Adds ELEMENTS floats that lie a stride apart, for each stride from 0 to MAX_STRIDE. Wider strides waste more of
// each cache line.
//
//     strided_access [ELEMENTS [MAX_STRIDE [REPEATS]]]        HIPTracer's benchmark: strided_access 1000000 32 20
//
// Unlike that benchmark, this first uploads 251 bytes and fills the arrays from them (one more launch and a memset),
// and reads the sums back.
#include "example.h"

constexpr unsigned GRID = 256, BLOCK = 256;
// A prime, so that the pattern lines up with no stride.
constexpr unsigned SEED_SIZE = 251;

// Small whole numbers: every sum is exact, and none is the 0 of an element that was left alone.
__host__ __device__ inline float left_at(const unsigned char* seed, unsigned i) { return seed[i % SEED_SIZE]; }
__host__ __device__ inline float right_at(unsigned i) { return i % 65521 + 1; }

__global__ void fill_inputs(float* left, float* right, const unsigned char* seed, unsigned size) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x) {
        left[i] = left_at(seed, i);
        right[i] = right_at(i);
    }
}

// At stride 0 every work-item stores the same value to one place, so the result does not depend on their order.
__global__ void strided_add(const float* left, const float* right, float* sum, unsigned stride, unsigned count) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        const unsigned at = i * stride;
        sum[at] = left[at] + right[at];
    }
}

static float run(unsigned count, unsigned max_stride, unsigned repeats, Verdict& verdict) {
    std::vector<unsigned char> seed(SEED_SIZE);
    for (unsigned i = 0; i < SEED_SIZE; i++) seed[i] = static_cast<unsigned char>(i * 167 + 13);

    const unsigned size = count * max_stride;
    const DeviceArray<float> left(size), right(size), sum(size);
    const DeviceArray<unsigned char> device_seed(seed);
    CHECK(hipMemset(sum.data(), 0, sum.bytes()));
    fill_inputs<<<GRID, BLOCK>>>(left.data(), right.data(), device_seed.data(), size);
    CHECK(hipGetLastError());

    const auto launch = [&](unsigned stride) {
        strided_add<<<GRID, BLOCK>>>(left.data(), right.data(), sum.data(), stride, count);
        CHECK(hipGetLastError());
    };
    launch(1);  // A warm-up, outside the timing.

    Stopwatch stopwatch;
    for (unsigned stride = 0; stride <= max_stride; stride++) {
        CHECK(hipDeviceSynchronize());
        for (unsigned repeat = 0; repeat < repeats; repeat++) launch(stride);
        CHECK(hipDeviceSynchronize());
    }
    const float ms = stopwatch.elapsed_ms();

    std::vector<bool> written(size);
    for (unsigned stride = 1; stride <= max_stride; stride++) {
        for (unsigned i = 0; i < count; i++) written[i * stride] = true;
    }
    verdict.compare("sum", sum.download(),
                    [&](size_t i) { return written[i] ? left_at(seed.data(), i) + right_at(i) : 0.0f; });
    return ms;
}

int main(int argc, char** argv) {
    unsigned count = 1 << 17, max_stride = 8, repeats = 2;
    // The limits keep every index within 32 bits.
    parse_arguments(
        argc, argv,
        {{"ELEMENTS", &count, 1, 1 << 24}, {"MAX_STRIDE", &max_stride, 1, 64}, {"REPEATS", &repeats, 1, 1000000}},
        "1000000 32 20");

    Verdict verdict;
    const float ms = run(count, max_stride, repeats, verdict);
    return verdict.report("strided_access", ms);
}
