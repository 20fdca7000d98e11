// A pool reserves far more of the process's address space than the GPU has memory. That costs no memory,
// but it counts against `ulimit -v` and against schedulers that limit virtual size.

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "probe/graphs.hpp"
#include "probe/pools.hpp"
#include "probe/probe.hpp"

constexpr long long gib = 1024 * probe::mib;

long long address_space() {
  long long pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// To the nearest GiB, because the C library's heap and thread stacks come and go as well.
template <typename Action>
long long record_growth(probe::state& state, const std::string& step, Action action) {
  const long long before = address_space();
  action();
  const long long growth = std::llround(static_cast<double>(address_space() - before) / gib) * gib;
  state.record(probe::at("reserved", "by", step), growth);
  return growth;
}

void known_mapping(probe::state& state) {
  record_growth(state, "mmap", [] {
    mmap(nullptr, 64 * gib, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  });
}

void use(cudaMemPool_t pool, cudaStream_t stream) {
  void* block = nullptr;
  CHECK(cudaMallocFromPoolAsync(&block, 256, pool, stream));
  CHECK(cudaFreeAsync(block, stream));
}

void make_pools(probe::state& state) {
  probe::meter meter(state);
  probe::stream stream;
  std::size_t free = 0, gpu_size = 0;
  CHECK(cudaMemGetInfo(&free, &gpu_size));
  const long long first =
      record_growth(state, "default_pool", [&] { use(probe::default_pool(state), stream); });
  state.record("times_gpu_size", std::llround(static_cast<double>(first) / gpu_size));

  probe::pool second, third, capped;
  record_growth(state, "second_pool", [&] { probe::create_pool(second), use(second, stream); });
  record_growth(state, "third_pool", [&] { probe::create_pool(third), use(third, stream); });
  if (probe::can_cap_pools()) {
    record_growth(state, "capped_pool",
                  [&] { probe::create_pool(capped, state.number("cap_gib") * gib), use(capped, stream); });
  }
  record_growth(state, "graph_allocation", [&] {
    probe::captured_graph(stream, [&] { use(probe::default_pool(state), stream); }).launch_and_wait(stream);
  });
}

EXPERIMENT("pool_address_space", /*revision*/ 1, "Each pool takes twice the GPU's size in address space") {
  number("cap_gib", 2, 1, 1024, "maxSize of the capped pool");
  bytes("reserved", "Address space added, to the nearest GiB");
  count("times_gpu_size", "The default pool's, in multiples of the GPU's memory");

  CONTROL("known_mapping", known_mapping);
  CASE("pools", make_pools);
}
