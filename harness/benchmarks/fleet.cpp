// Loading, checking, comparing and reporting on many whole-suite runs: copies of the recordings, in turn.

#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include "corpus/installation.hpp"
#include "corpus/result_file.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

const fs::path& fleet_of(std::int64_t runs) {
  static std::map<std::int64_t, temporary_folder> fleets;
  const auto [place, is_new] = fleets.try_emplace(runs);
  const fs::path recordings = find_installation().recordings();
  std::vector<fs::path> folders;
  for (const fs::path& gpu : fs::directory_iterator(recordings)) {
    for (const fs::path& folder : fs::directory_iterator(gpu)) folders.push_back(folder);
  }
  for (std::int64_t run = 0; is_new && run < runs; ++run) {
    const fs::path& original = folders[run % folders.size()];
    const fs::path copy =
        place->second.path() / fmt::format("node{}", run) / original.lexically_relative(recordings);
    fs::create_directories(copy);
    fs::copy(original, copy);
  }
  return place->second.path();
}

void load(benchmark::State& state) {
  const fs::path& fleet = fleet_of(state.range());
  while (state.KeepRunning()) benchmark::DoNotOptimize(load_distinct_results({fleet}));
}

// The whole command. The peak is that of any process so far, so for one command's own, filter on it.
void command(benchmark::State& state, std::vector<std::string> arguments) {
  const temporary_folder scratch;
  arguments.insert(arguments.begin(), find_installation().prefix / "bin/cumemlab");
  arguments.insert(arguments.begin(), {"sh", "-c", "exec \"$@\" >output", "sh"});
  arguments.push_back(fleet_of(state.range()));
  while (state.KeepRunning()) {
    const process_outcome outcome =
        run_process({arguments, own_variables(), std::chrono::hours(1), scratch.path()});
    if (outcome.end != process_end::exited || outcome.code > 1)
      state.SkipWithError(describe_end(outcome).c_str());
  }
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  state.counters["peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

void sizes(benchmark::internal::Benchmark* each) {
  each->Arg(300)->Arg(3000)->Iterations(1)->UseRealTime()->Unit(benchmark::kSecond);
}

BENCHMARK_CAPTURE(command, check, {"check"})->Apply(sizes);
BENCHMARK_CAPTURE(command, check_csv, {"check", "--format", "csv"})->Apply(sizes);
BENCHMARK_CAPTURE(command, check_junit, {"check", "--format", "junit"})->Apply(sizes);
BENCHMARK_CAPTURE(command, check_json, {"check", "--format", "json"})->Apply(sizes);
BENCHMARK_CAPTURE(command, compare, {"compare"})->Apply(sizes);
BENCHMARK_CAPTURE(command, report, {"report", "-o", "report"})->Apply(sizes);
BENCHMARK(load)->Apply(sizes);

}  // namespace
}  // namespace cumemlab
