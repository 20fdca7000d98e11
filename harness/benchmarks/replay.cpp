// The speed of the pool's model, and of shrinking.

#include <benchmark/benchmark.h>

#include "probe/walks.hpp"
#include "replay/shrink.hpp"

namespace cumemlab {
namespace {

// Seed 1 has one stream and seed 4 several.
void model_steps(benchmark::State& state) {
  const probe::walk walk = probe::random_walk(state.range(0), 1'000'000);
  while (state.KeepRunningBatch(std::ssize(walk.steps))) {
    pool_model model({0, walk.pool.keep});
    for (const probe::step& next : walk.steps) benchmark::DoNotOptimize(model.take(next));
  }
}
BENCHMARK(model_steps)->Arg(1)->Arg(4);

// Under the largest limit at which the walk fails, with a last request that takes the pool past its peak.
void shrink_20000_steps(benchmark::State& state) {
  probe::walk walk = probe::random_walk(state.range(0), 20'000);
  walk.steps.insert(walk.steps.end(), {{operation::busy},
                                       {operation::alloc, 0, 30'000, 0, 200LL << 30},
                                       {operation::free, 0, 30'000},
                                       {operation::alloc, 0, 30'000, 0, 240LL << 30}});
  const long long limit = memory_needed(scenario_of({0, walk.pool.keep}, walk.steps)) - chunk_bytes;
  while (state.KeepRunning())
    state.counters["steps_left"] =
        static_cast<double>(shrink(scenario_of({limit, walk.pool.keep}, walk.steps)).value().steps.size());
}
BENCHMARK(shrink_20000_steps)->Arg(1)->Arg(4)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace cumemlab
