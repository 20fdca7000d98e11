// The speed of the pool's model, and of shrinking.

#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <fstream>

#include "probe/walks.hpp"
#include "replay/shrink.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

// The whole command, on a typed scenario with up to a thousand live blocks.
void command_steps(benchmark::State& state, const char* format) {
  constexpr long long steps = 2'000'000;
  const temporary_folder scratch;
  std::ofstream file(scratch.path() / "in");
  probe::dice roll{std::mt19937_64(1)};
  std::vector<bool> is_live(1000);
  for (long long step = 0; step < steps; ++step) {
    const long long block = roll.below(std::ssize(is_live));
    file << (step % 100 == 0  ? step % 200 == 0 ? "busy\n" : "sync\n"
             : is_live[block] ? fmt::format("free b{}\n", block)
                              : fmt::format("alloc b{} {}KiB\n", block, 1 + roll.below(4000)));
    if (step % 100 != 0) is_live[block].flip();
  }
  file.close();
  while (state.KeepRunningBatch(steps)) {
    if (!run_process({{"sh", "-c", R"(exec "$0" replay in --model --format $1 >/dev/null)",
                       find_installation().prefix / "bin/cumemlab", format},
                      own_variables(),
                      std::chrono::minutes(1),
                      scratch.path()})
             .succeeded())
      state.SkipWithError("replay failed");
  }
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  state.counters["peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}
BENCHMARK_CAPTURE(command_steps, json, "json")->UseRealTime();
BENCHMARK_CAPTURE(command_steps, csv, "csv")->UseRealTime();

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
