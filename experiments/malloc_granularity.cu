// cudaMalloc works in pages of 2 MiB. Small blocks share a page and large ones are rounded up to whole
// pages, so a size just over a boundary wastes almost half; and one small block keeps its page alive.

#include <algorithm>
#include <vector>

#include "probe/pools.hpp"
#include "probe/probe.hpp"

std::vector<void*> allocate(probe::state& state, long long count, long long bytes) {
  const bool from_pool = state.word("call") == "cudaMallocAsync";
  std::vector<void*> blocks(count);
  for (void*& block : blocks)
    CHECK(from_pool ? cudaMallocAsync(&block, bytes, nullptr) : cudaMalloc(&block, bytes));
  CHECK(cudaDeviceSynchronize());
  return blocks;
}

void cost_by_size(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(2048 * probe::mib);
  if (state.word("call") == "cudaMallocAsync") probe::default_pool(state);
  for (const long long kib : {4, 65, 513, 700, 1024, 1025, 2048, 2049, 3072}) {
    // Enough blocks that the meter's step, and the pool's, are small beside them.
    const long long count = std::min(16384LL, 768 * 1024 / kib);
    meter.zero();
    const std::vector<void*> blocks = allocate(state, count, kib * 1024);
    const long long cost = meter.read() / count;
    state.record(probe::at("cost", "kib", kib), cost);
    state.record(probe::at("percent_wasted", "kib", kib), 100 * (cost - kib * 1024) / cost);
    for (void* block : blocks) CHECK(cudaFree(block));
    CHECK(cudaDeviceSynchronize());
  }
}

void small_survivors(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(128 * probe::mib);
  const std::vector<void*> blocks = allocate(state, 16384, 4096);
  const bool scattered = state.word("survivors") == "scattered";
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (scattered ? i % 512 != 0 : i >= 32) CHECK(cudaFree(blocks[i]));
  }
  meter.total("held_by_survivors");
  for (std::size_t i = 0; i < 32; ++i) CHECK(cudaFree(blocks[scattered ? i * 512 : i]));
}

EXPERIMENT("malloc_granularity", /*revision*/ 1, "cudaMalloc can lose half of memory to rounding") {
  choice("call", "cudaMalloc|cudaMallocAsync", "How to allocate");
  choice("survivors", "scattered|together", "Which 32 of 16,384 small blocks stay");
  bytes("cost", "Device memory for each block of this size");
  count("percent_wasted", "The part of that which was not asked for");
  bytes("held_by_survivors", "Held by 32 blocks of 4 KiB");

  meter_control();
  CASE("malloc", cost_by_size);
  CASE("pool", cost_by_size, "call=cudaMallocAsync");
  CASE("scattered_survivors", small_survivors);
  CASE("survivors_together", small_survivors, "survivors=together");
  share_process({cost_by_size, small_survivors});
}
