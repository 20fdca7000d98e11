// Prints how many bytes of host memory ten million launches add to the process, with a pool allocation and
// its free for every hundred.

#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "probe/owners.hpp"

__global__ void nothing() {}

long long resident_after(int rounds, cudaStream_t stream) {
  for (int round = 0; round < rounds; ++round) {
    void* block = nullptr;
    CHECK(cudaMallocAsync(&block, 1024, stream));
    for (int i = 0; i < 100; ++i) nothing<<<1, 1, 0, stream>>>();
    CHECK(cudaFreeAsync(block, stream));
  }
  CHECK(cudaStreamSynchronize(stream));
  long long size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

int main() try {
  const probe::stream stream(cudaStreamNonBlocking);
  const long long warm = resident_after(2'000, stream);
  std::printf("%lld\n", resident_after(100'000, stream) - warm);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 3;
}
