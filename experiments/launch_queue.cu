// A launch is asynchronous only while there is room in the queue. Behind a closed gate, this counts the
// launches that return before one of them blocks the host.

#include <cstdio>
#include <fstream>

#include "probe/gate.cuh"
#include "probe/probe.hpp"

template <int bytes>
struct arguments {
  char data[bytes];
};

template <int bytes>
__global__ void take_arguments(arguments<bytes>) {}

template <int bytes>
long long launches_accepted(long long most, int gate_ms) {
  probe::stream stream;
  probe::gate gate;
  take_arguments<bytes><<<1, 1, 0, stream>>>({});
  CHECK(cudaStreamSynchronize(stream));
  gate.close(stream, gate_ms);
  long long accepted = 0;
  for (; accepted < most; ++accepted) {
    take_arguments<bytes><<<1, 1, 0, stream>>>({});
    if (gate.ran_out()) break;
  }
  gate.open();
  CHECK(cudaDeviceSynchronize());
  return accepted;
}

// A slow host would get further behind a longer gate. A full queue does not.
template <int bytes>
void record_depth(probe::state& state) {
  const long long most = state.number("launches");
  long long first = launches_accepted<bytes>(most, 20), second = launches_accepted<bytes>(most, 40);
  if (first != second)
    first = launches_accepted<bytes>(most, 80), second = launches_accepted<bytes>(most, 160);
  if (second > first * 3 / 2)
    state.doubt("the kernel that keeps the stream busy timed out before the queue was full");
  state.record(probe::at("accepted", "argument_bytes", bytes), second);
}

void fill_queue(probe::state& state) {
  record_depth<4>(state);
  record_depth<1024>(state);
  record_depth<4000>(state);
}

// The queues need not be in device memory, so this also adds up what the driver has mapped into the process.
void context_size(probe::state& state) {
  probe::meter meter(state);
  meter.absolute("context");
  long long mapped = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    unsigned long long start = 0, end = 0;
    if (line.find("/dev/nvidia") != std::string::npos &&
        std::sscanf(line.c_str(), "%llx-%llx", &start, &end) == 2)
      mapped += end - start;
  }
  state.record("host_mapped", mapped);
}

EXPERIMENT("launch_queue", /*revision*/ 1, "A launch blocks the host once the queue is full") {
  number("launches", 20000, 1, 100000, "The most launches to try");
  count("accepted", "Launches that returned while the stream was held up");
  bytes("context", "In use once the context exists");
  bytes("host_mapped", "Mapped into the process from the driver's devices");

  CONTROL("hundred_launches", fill_queue, "launches=100");
  CASE("default", fill_queue);
  CASE("context_default", context_size);
  CASE("quarter", fill_queue, "CUDA_SCALE_LAUNCH_QUEUES=0.25x");
  CASE("context_quarter", context_size, "CUDA_SCALE_LAUNCH_QUEUES=0.25x");
  CASE("fourfold", fill_queue, "CUDA_SCALE_LAUNCH_QUEUES=4x");
  CASE("context_fourfold", context_size, "CUDA_SCALE_LAUNCH_QUEUES=4x");
}
