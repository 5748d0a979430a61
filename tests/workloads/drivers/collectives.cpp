// RCCL's collectives between two devices of one process, against the CPU's results.
#include <hip/hip_runtime_api.h>
#include <rccl/rccl.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define REQUIRE(condition) \
  if (!(condition)) std::printf("line %d: not so: %s\n", __LINE__, #condition), std::exit(1)

constexpr int RANKS = 2;
constexpr size_t COUNT = 3000;

struct Rank {
  hipStream_t stream;
  float *input, *sums, *gathered;
};

static float input_of(int rank, size_t index) { return (rank + 1) * (index % 97 + 1); }

static std::vector<float> fetch(const float *memory, size_t count) {
  std::vector<float> values(count);
  REQUIRE(hipMemcpy(values.data(), memory, count * sizeof(float), hipMemcpyDeviceToHost) == hipSuccess);
  return values;
}

static Rank prepare(int device) {
  Rank rank;
  REQUIRE(hipSetDevice(device) == hipSuccess && hipStreamCreate(&rank.stream) == hipSuccess);
  for (float **buffer : {&rank.input, &rank.sums, &rank.gathered})
    REQUIRE(hipMalloc(buffer, RANKS * COUNT * sizeof(float)) == hipSuccess);
  std::vector<float> input(COUNT);
  for (size_t index = 0; index < COUNT; index++) input[index] = input_of(device, index);
  REQUIRE(hipMemcpy(rank.input, input.data(), COUNT * sizeof(float), hipMemcpyHostToDevice) == hipSuccess);
  return rank;
}

int main() {
  ncclComm_t communicators[RANKS];
  REQUIRE(ncclCommInitAll(communicators, RANKS, nullptr) == ncclSuccess);
  Rank ranks[RANKS] = {prepare(0), prepare(1)};
  auto on_all_ranks = [&](auto collective) {
    REQUIRE(ncclGroupStart() == ncclSuccess);
    for (int device = 0; device < RANKS; device++) REQUIRE(collective(ranks[device], communicators[device]) == ncclSuccess);
    REQUIRE(ncclGroupEnd() == ncclSuccess);
  };
  on_all_ranks([](Rank &rank, ncclComm_t communicator) {
    return ncclAllReduce(rank.input, rank.sums, COUNT, ncclFloat, ncclSum, communicator, rank.stream);
  });
  on_all_ranks([](Rank &rank, ncclComm_t communicator) {
    return ncclAllGather(rank.input, rank.gathered, COUNT, ncclFloat, communicator, rank.stream);
  });
  for (Rank &rank : ranks) {
    REQUIRE(hipStreamSynchronize(rank.stream) == hipSuccess);
    std::vector<float> sums = fetch(rank.sums, COUNT), gathered = fetch(rank.gathered, RANKS * COUNT);
    for (size_t index = 0; index < COUNT; index++) {
      REQUIRE(sums[index] == input_of(0, index) + input_of(1, index));
      REQUIRE(gathered[index] == input_of(0, index) && gathered[COUNT + index] == input_of(1, index));
    }
  }
  for (ncclComm_t communicator : communicators) REQUIRE(ncclCommDestroy(communicator) == ncclSuccess);
  std::puts("passed");
}
