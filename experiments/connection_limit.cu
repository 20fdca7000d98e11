// Streams share a few hardware queues, eight by default. Give each of many streams a kernel that waits
// and a second one behind it: the second blocks its queue, and the streams that share it never start.

#include <chrono>
#include <deque>

#include "probe/gate.cuh"
#include "probe/probe.hpp"

__global__ void follower() {}

struct lane {
  probe::stream stream{cudaStreamNonBlocking};
  probe::gate gate;

  bool started() const { return std::count(gate.flags.value().on_sm, gate.flags.value().on_sm + 512, 1) > 0; }
};

void count_running(probe::state& state) {
  probe::meter meter(state);
  std::deque<lane> lanes(state.number("streams"));
  const std::string order = state.word("order");
  cudaFuncAttributes attributes{};
  CHECK(cudaFuncGetAttributes(&attributes, follower));

  for (lane& each : lanes) {
    probe::hold_stream<<<1, 1, 0, each.stream>>>(each.gate.flags, 1'000'000'000);
    if (order == "stream_by_stream") follower<<<1, 1, 0, each.stream>>>();
  }
  for (lane& each : lanes) {
    if (order == "round_by_round") follower<<<1, 1, 0, each.stream>>>();
  }
  CHECK(cudaGetLastError());

  // That a kernel will not start cannot be proved, so the count has to stand still for a quarter of a second.
  using clock = std::chrono::steady_clock;
  std::size_t running = 0;
  for (auto since = clock::now();
       running < lanes.size() && clock::now() - since < std::chrono::milliseconds(250);) {
    const std::size_t now =
        std::count_if(lanes.begin(), lanes.end(), [](const lane& each) { return each.started(); });
    if (now != running) running = now, since = clock::now();
  }
  for (lane& each : lanes) each.gate.open_in_time(state);
  CHECK(cudaDeviceSynchronize());
  state.record("running", running);
}

void context_size(probe::state& state) {
  probe::meter meter(state);
  meter.absolute("context");
}

EXPERIMENT("connection_limit", /*revision*/ 1, "Only eight streams of dependent kernels make progress") {
  number("streams", 48, 1, 64, "How many streams");
  choice("order", "stream_by_stream|round_by_round|no_follower", "How the kernels are launched");
  count("running", "Streams whose first kernel started");
  bytes("context", "In use once the context exists");

  CONTROL("four_streams", count_running, "streams=4 order=no_follower");
  CASE("default", count_running);
  CASE("round_by_round", count_running, "order=round_by_round");
  for (const std::string each : {"1", "8", "32"}) {
    CASE("connections_" + each, count_running, "CUDA_DEVICE_MAX_CONNECTIONS=" + each);
    CASE("context_" + each, context_size, "CUDA_DEVICE_MAX_CONNECTIONS=" + each);
  }
  share_process({count_running});
}
