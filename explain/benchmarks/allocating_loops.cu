// Times loops that do nothing but allocate, and prints each one's median seconds a round as JSON.
// With a number of seconds, it allocates for that long and prints the longest that any one call took.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "probe/check.hpp"

namespace {

using steady = std::chrono::steady_clock;

template <typename Work>
double seconds_of(Work work) {
  const steady::time_point start = steady::now();
  work();
  return std::chrono::duration<double>(steady::now() - start).count();
}

double malloc_and_free(std::size_t bytes) {
  constexpr int rounds = 100;
  std::vector<double> times;
  for (int i = 0; i < 21; ++i) {
    times.push_back(seconds_of([bytes] {
      for (int round = 0; round < rounds; ++round) {
        void* block = nullptr;
        CHECK(cudaMalloc(&block, bytes));
        CHECK(cudaFree(block));
      }
    }));
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / rounds;
}

// Each round reaches a new peak, so that every round has something to write.
double longest_call(double seconds) {
  double longest = 0;
  const steady::time_point start = steady::now();
  for (std::size_t round = 0; std::chrono::duration<double>(steady::now() - start).count() < seconds;
       ++round) {
    void* block = nullptr;
    const std::size_t bytes = (std::min<std::size_t>(round / 64, 511) + 1) << 21U;
    longest = std::max(longest, seconds_of([&] { CHECK(cudaMalloc(&block, bytes)); }));
    longest = std::max(longest, seconds_of([&] { CHECK(cudaFree(block)); }));
  }
  return longest;
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(cudaFree(nullptr));
  if (argc > 1) {
    std::printf("{\"longest call\": %g}\n", longest_call(std::atof(argv[1])));
  } else {
    std::printf("{\"cudaMalloc and cudaFree, 1 MiB\": %g, \"cudaMalloc and cudaFree, 64 MiB\": %g}\n",
                malloc_and_free(1 << 20), malloc_and_free(64 << 20));
  }
}
