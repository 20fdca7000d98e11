// Streams cost device memory, and so may events. This finds the cost of each, and whether destroying them
// gives it back.

#include <vector>

#include "probe/probe.hpp"

template <typename Handle, typename Create, typename Destroy>
void count_up(probe::state& state, const std::vector<int>& counts, Create create, Destroy destroy) {
  probe::meter meter(state);
  probe::require_free(1024 * probe::mib);
  std::vector<Handle> live;
  const auto grow_to = [&](std::size_t count) {
    while (live.size() < count) CHECK(create(&live.emplace_back()));
  };
  long long peak = 0;
  for (const int count : counts) {
    grow_to(count);
    peak = meter.total(probe::at("held", "live", count));
  }
  state.record("cost_of_each", peak / counts.back());

  for (; !live.empty(); live.pop_back()) CHECK(destroy(live.back()));
  CHECK(cudaDeviceSynchronize());
  state.record("returned_by_destroy", peak - meter.total("after_destroy"));
  grow_to(counts.back());
  state.record("added_by_second_round", meter.total("after_second_round") - peak);
}

void streams(probe::state& state) {
  count_up<cudaStream_t>(state, {1, 10, 100, 500, 1000, 2000}, cudaStreamCreate, cudaStreamDestroy);
}

void events(probe::state& state) {
  const auto create = [](cudaEvent_t* event) {
    CHECK(cudaEventCreate(event));
    return cudaEventRecord(*event);
  };
  count_up<cudaEvent_t>(state, {1, 2000, 20000, 100000}, create, cudaEventDestroy);
}

// As many streams in all, but never more than one at a time.
void one_at_a_time(probe::state& state) {
  probe::meter meter(state);
  for (int i = 0; i < 2000; ++i) probe::stream stream;
  meter.total("after_destroy");
}

EXPERIMENT("stream_memory", /*revision*/ 1, "Streams cost device memory") {
  bytes("held", "Held with this many alive");
  bytes("cost_of_each", "The last of those, for each one");
  bytes("after_destroy", "Held after destroying them all");
  bytes("returned_by_destroy", "Returned by that");
  bytes("after_second_round", "Held after creating as many again");
  bytes("added_by_second_round", "That, less the first round's peak");

  meter_control();
  CASE("streams", streams);
  CASE("events", events);
  CASE("one_at_a_time", one_at_a_time);
}
