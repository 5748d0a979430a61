// What the examples share: checked HIP calls, arguments, device buffers, timing and the verdict.
//
// Each example prints one line that ends in PASSED or FAILED, and exits with 0 or 1. Bad arguments exit with 2.
#pragma once

#include <hip/hip_runtime.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string>
#include <vector>

#define CHECK(call) check_status((call), #call, __FILE__, __LINE__)

inline void check_status(hipError_t status, const char* call, const char* file, int line) {
    if (status == hipSuccess) return;
    std::printf("%s:%d: %s returned %s: FAILED\n", file, line, call, hipGetErrorName(status));
    std::exit(1);
}

// An optional positional argument. `*value` holds its default.
struct Argument {
    const char* name;
    unsigned* value;
    unsigned min, max;
};

// `full_size` is the arguments that give the sizes and data of HIPTracer's benchmark of the same name.
inline void parse_arguments(int argc, char** argv, std::initializer_list<Argument> arguments, const char* full_size) {
    std::string usage = std::string("usage: ") + argv[0], details;
    for (const Argument& argument : arguments) {
        usage += std::string(" [") + argument.name;
        details += std::string("  ") + argument.name + ": " + std::to_string(argument.min) + " to " +
                   std::to_string(argument.max) + ", default " + std::to_string(*argument.value) + "\n";
    }
    usage += std::string(arguments.size(), ']') + "\n" + details + "HIPTracer's benchmark: " + full_size + "\n";

    if (argc == 2 && (std::strcmp(argv[1], "-h") == 0 || std::strcmp(argv[1], "--help") == 0)) {
        std::fputs(usage.c_str(), stdout);
        std::exit(0);
    }
    if (argc - 1 > static_cast<int>(arguments.size())) {
        std::fprintf(stderr, "too many arguments\n%s", usage.c_str());
        std::exit(2);
    }
    for (int i = 1; i < argc; i++) {
        const Argument& argument = arguments.begin()[i - 1];
        char* end = nullptr;
        errno = 0;
        const unsigned long long value = std::strtoull(argv[i], &end, 10);
        // strtoull alone would accept a sign or leading spaces.
        const bool is_number = argv[i][0] >= '0' && argv[i][0] <= '9' && *end == '\0' && errno == 0;
        if (!is_number || value < argument.min || value > argument.max) {
            std::fprintf(stderr, "%s must be a whole number from %u to %u, not '%s'\n%s", argument.name, argument.min,
                         argument.max, argv[i], usage.c_str());
            std::exit(2);
        }
        *argument.value = static_cast<unsigned>(value);
    }
}

inline unsigned blocks_for(unsigned items, unsigned block_size) { return (items + block_size - 1) / block_size; }

template <typename T>
class DeviceArray {
public:
    explicit DeviceArray(size_t count) : count_(count) { CHECK(hipMalloc(&data_, bytes())); }
    explicit DeviceArray(const std::vector<T>& host) : DeviceArray(host.size()) {
        CHECK(hipMemcpy(data_, host.data(), bytes(), hipMemcpyHostToDevice));
    }
    DeviceArray(const DeviceArray&) = delete;
    DeviceArray& operator=(const DeviceArray&) = delete;
    ~DeviceArray() { CHECK(hipFree(data_)); }

    T* data() const { return data_; }
    size_t bytes() const { return count_ * sizeof(T); }

    std::vector<T> download() const {
        std::vector<T> host(count_);
        CHECK(hipMemcpy(host.data(), data_, bytes(), hipMemcpyDeviceToHost));
        return host;
    }

private:
    T* data_ = nullptr;
    size_t count_;
};

// Times the work on a stream from construction until `elapsed_ms`.
class Stopwatch {
public:
    explicit Stopwatch(hipStream_t stream = nullptr) : stream_(stream) {
        CHECK(hipEventCreate(&start_));
        CHECK(hipEventCreate(&stop_));
        CHECK(hipEventRecord(start_, stream_));
    }
    Stopwatch(const Stopwatch&) = delete;
    Stopwatch& operator=(const Stopwatch&) = delete;
    ~Stopwatch() {
        CHECK(hipEventDestroy(start_));
        CHECK(hipEventDestroy(stop_));
    }

    float elapsed_ms() {
        float ms = 0;
        CHECK(hipEventRecord(stop_, stream_));
        CHECK(hipEventSynchronize(stop_));
        CHECK(hipEventElapsedTime(&ms, start_, stop_));
        return ms;
    }

private:
    hipStream_t stream_;
    hipEvent_t start_ = nullptr, stop_ = nullptr;
};

// Compares results with the CPU's, exactly.
class Verdict {
public:
    template <typename T, typename Expected>
    void compare(const char* name, const std::vector<T>& results, Expected expected_at) {
        for (size_t i = 0; i < results.size(); i++) {
            const T expected = expected_at(i);
            if (results[i] != expected && wrong_++ == 0) {
                std::snprintf(first_, sizeof first_, "%s[%zu] is %.17g, not %.17g", name, i,
                              static_cast<double>(results[i]), static_cast<double>(expected));
            }
        }
        checked_ += results.size();
    }

    // Prints the line and returns the exit status.
    int report(const char* program, float ms) const {
        if (wrong_ == 0) {
            std::printf("%s: %.3f ms, %zu of %zu results right: PASSED\n", program, ms, checked_, checked_);
            return 0;
        }
        std::printf("%s: %zu of %zu results wrong (%s): FAILED\n", program, wrong_, checked_, first_);
        return 1;
    }

private:
    size_t checked_ = 0, wrong_ = 0;
    char first_[128] = "";
};
