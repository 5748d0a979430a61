// Adds two matrices of floats in one two-dimensional launch.
//
//     vector_add [WIDTH [HEIGHT]]        HIPTracer's benchmark: vector_add 1024 1024 (the default)
#include "example.h"

constexpr unsigned TILE = 16;

__global__ void add(float* __restrict__ sum, const float* __restrict__ left, const float* __restrict__ right,
                    int width, int height) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width && row < height) {
        const int i = row * width + column;
        sum[i] = left[i] + right[i];
    }
}

static float run(const std::vector<float>& left, const std::vector<float>& right, unsigned width, unsigned height,
                 Verdict& verdict) {
    const DeviceArray<float> sum(left.size()), device_left(left), device_right(right);

    Stopwatch stopwatch;
    const dim3 grid(blocks_for(width, TILE), blocks_for(height, TILE));
    add<<<grid, dim3(TILE, TILE)>>>(sum.data(), device_left.data(), device_right.data(), width, height);
    CHECK(hipGetLastError());
    const float ms = stopwatch.elapsed_ms();

    verdict.compare("sum", sum.download(), [&](size_t i) { return left[i] + right[i]; });
    return ms;
}

int main(int argc, char** argv) {
    unsigned width = 1024, height = 1024;
    // The first sum is 0, so one element alone could look right in memory that no kernel wrote.
    parse_arguments(argc, argv, {{"WIDTH", &width, 2, 16384}, {"HEIGHT", &height, 1, 16384}}, "1024 1024");

    std::vector<float> left(width * height), right(width * height);
    for (size_t i = 0; i < left.size(); i++) {
        left[i] = static_cast<float>(i);
        right[i] = static_cast<float>(i) * 100.0f;
    }

    Verdict verdict;
    const float ms = run(left, right, width, height, verdict);
    return verdict.report("vector_add", ms);
}
