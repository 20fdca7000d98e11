// How long each way of getting 64 MiB takes, with its release, timed by Google Benchmark. Times differ from
// machine to machine, so only their ratios within one run are judged.

#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>
#include <vector>

#include "probe/address_range.hpp"
#include "probe/pools.hpp"
#include "probe/probe.hpp"

constexpr std::size_t bytes = 64 * probe::mib;

struct median_reporter : benchmark::BenchmarkReporter {
  double seconds = 0;

  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name == "median") seconds = run.GetAdjustedRealTime();
    }
  }
};

// The median of five repetitions, after one call that is not timed.
double time_of(probe::state& state, const char* name, int iterations, const std::function<void()>& call) {
  call();
  const auto loop = [&](benchmark::State& timer) {
    while (timer.KeepRunning()) call();
  };
  benchmark::RegisterBenchmark(name, loop)->Iterations(iterations)->Repetitions(5)->Unit(benchmark::kSecond);
  median_reporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter, ".");
  benchmark::ClearRegisteredBenchmarks();
  state.record_real(probe::at("time", "of", name), reporter.seconds);
  return reporter.seconds;
}

void known_ratio(probe::state& state) {
  const auto spin = [](int microseconds) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
    while (std::chrono::steady_clock::now() < end) continue;
  };
  const double short_spin = time_of(state, "spin_1_ms", 4, [&] { spin(1000); });
  state.record_real("four_to_one", time_of(state, "spin_4_ms", 4, [&] { spin(4000); }) / short_spin);
}

__global__ void malloc_and_free() { free(malloc(1024)); }

void every_allocator(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(8 * bytes);
  const cudaMemPool_t pool = probe::default_pool(state);
  void* block = nullptr;
  const double plain =
      time_of(state, "malloc", 20, [&] { CHECK(cudaMalloc(&block, bytes)), CHECK(cudaFree(block)); });

  const auto from_pool = [&] {
    CHECK(cudaMallocAsync(&block, bytes, nullptr));
    CHECK(cudaFreeAsync(block, nullptr));
    CHECK(cudaStreamSynchronize(nullptr));
  };
  const double cold = time_of(state, "pool_cold", 20, from_pool);
  probe::set_release_threshold(pool, UINT64_MAX);
  const double kept = time_of(state, "pool_kept", 1000, from_pool);

  const probe::address_range range(bytes);
  const double one_handle = time_of(state, "vmm_1_handle", 20, [&] { range.map(bytes), range.unmap(); });
  const double many_handles =
      time_of(state, "vmm_32_handles", 4, [&] { range.map(bytes / 32), range.unmap(); });
  time_of(state, "pinned", 2, [&] { CHECK(cudaMallocHost(&block, bytes)), CHECK(cudaFreeHost(block)); });
  time_of(state, "device_malloc", 200, [] { malloc_and_free<<<1, 1>>>(), CHECK(cudaDeviceSynchronize()); });
  std::size_t free = 0, total = 0;
  time_of(state, "mem_get_info", 200, [&] { CHECK(cudaMemGetInfo(&free, &total)); });

  state.record_real("malloc_to_cold_pool", plain / cold);
  state.record_real("cold_to_kept_pool", cold / kept);
  state.record_real("many_handles_to_one", many_handles / one_handle);
  if (meter.has_company()) state.doubt("another process is on the GPU, and its calls can delay ours");
}

EXPERIMENT("allocation_latency", /*revision*/ 1, "A pool is fast only once it keeps its memory") {
  seconds("time", "For one call, with its release");
  ratio("four_to_one", "A 4 ms spin against a 1 ms spin");
  ratio("malloc_to_cold_pool", "cudaMalloc against the pool as it comes");
  ratio("cold_to_kept_pool", "That pool against one with its threshold raised");
  ratio("many_handles_to_one", "Mapping 32 handles of 2 MiB against one of 64");

  CONTROL("known_ratio", known_ratio);
  CASE("every_allocator", every_allocator);
}
