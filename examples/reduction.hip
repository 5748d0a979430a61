// Sums an array of zeros and ones on a stream of its own: shuffles within a wavefront, LDS within a workgroup, and an
// integer atomic across workgroups.
//
//     reduction [ELEMENTS [REPEATS]]        HIPTracer's benchmark: reduction 52428800 10
#include <algorithm>
#include <numeric>

#include "example.h"

constexpr unsigned MAX_GRID = 2048, BLOCK = 256, NARROWEST_WAVEFRONT = 32;

// The sum over the wavefront, in its first lane.
__device__ inline int wavefront_sum(int value) {
    for (int distance = warpSize / 2; distance > 0; distance /= 2) value += __shfl_down(value, distance);
    return value;
}

__global__ void reduce(const int* values, int* total, unsigned count) {
    __shared__ int partial[BLOCK / NARROWEST_WAVEFRONT];

    int sum = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += values[i];
    sum = wavefront_sum(sum);
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
    __syncthreads();

    if (threadIdx.x == 0) {
        for (unsigned wavefront = 1; wavefront < BLOCK / warpSize; wavefront++) sum += partial[wavefront];
        atomicAdd(total, sum);
    }
}

static float run(const std::vector<int>& values, unsigned repeats, hipStream_t stream, Verdict& verdict) {
    const DeviceArray<int> device_values(values), total(1);
    const unsigned count = values.size(), grid = std::min(unsigned{MAX_GRID}, blocks_for(count, BLOCK));

    Stopwatch stopwatch(stream);
    for (unsigned repeat = 0; repeat < repeats; repeat++) {
        CHECK(hipMemsetAsync(total.data(), 0, total.bytes(), stream));
        reduce<<<grid, BLOCK, 0, stream>>>(device_values.data(), total.data(), count);
        CHECK(hipGetLastError());
        CHECK(hipStreamSynchronize(stream));
    }
    const float ms = stopwatch.elapsed_ms();

    const int expected = std::accumulate(values.begin(), values.end(), 0);
    verdict.compare("total", total.download(), [&](size_t) { return expected; });
    return ms;
}

int main(int argc, char** argv) {
    unsigned count = 1 << 20, repeats = 2;
    parse_arguments(argc, argv, {{"ELEMENTS", &count, 1, 1 << 30}, {"REPEATS", &repeats, 1, 1000000}}, "52428800 10");

    // Unseeded, as in the benchmark, and drawn before the runtime starts in case it calls rand() too. glibc's first
    // number is odd, so the total is never the 0 of memory that no kernel wrote.
    std::vector<int> values(count);
    for (int& value : values) value = std::rand() % 2;

    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    Verdict verdict;
    const float ms = run(values, repeats, stream, verdict);
    CHECK(hipStreamDestroy(stream));
    return verdict.report("reduction", ms);
}
