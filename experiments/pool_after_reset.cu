// cudaDeviceReset destroys the process's context and what cudaMalloc gave it. Memory from a pool or from
// cuMemCreate belongs to no context, so the reset that is meant to give everything back leaves it in use.

#include "probe/address_range.hpp"
#include "probe/pools.hpp"
#include "probe/probe.hpp"

constexpr std::size_t size = 256 * probe::mib;

// Only this process's context is reset. The meter needs one, so the next is created at once.
void reset() {
  CHECK(cudaDeviceReset());
  CHECK(cudaSetDevice(0));
}

void plain(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(2 * size);
  void* block = nullptr;
  CHECK(cudaMalloc(&block, size));
  meter.total("before_reset");
  reset();
  meter.total("after_reset");
}

void pooled(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(2 * size);
  cudaMemPool_t pool = probe::default_pool(state);
  probe::pool own;
  if (state.word("pool") == "own") {
    probe::create_pool(own);
    pool = own;
  }
  probe::set_release_threshold(pool, UINT64_MAX);
  void* block = nullptr;
  CHECK(cudaMallocFromPoolAsync(&block, size, pool, nullptr));
  const std::string left = state.word("block");
  if (left != "live") CHECK(cudaFreeAsync(block, nullptr));
  CHECK(cudaDeviceSynchronize());
  meter.total("before_reset");
  if (left == "trimmed") CHECK(cudaMemPoolTrimTo(pool, 0));
  reset();
  meter.total("after_reset");

  // The pointer and the pool are still good.
  if (left == "live") CHECK(cudaFreeAsync(block, nullptr));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemPoolTrimTo(pool, 0));
  meter.total("after_release");
}

void mapped(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(2 * size);
  const probe::address_range range(size);
  range.map(size);
  meter.total("before_reset");
  reset();
  meter.total("after_reset");
  range.unmap();
  meter.total("after_release");
}

EXPERIMENT("pool_after_reset", /*revision*/ 1, "cudaDeviceReset leaves pool memory behind") {
  choice("pool", "default|own", "The device's default pool, or one from cudaMemPoolCreate");
  choice("block", "live|freed|trimmed", "At the reset: allocated, back in its pool, or trimmed from it too");
  bytes("before_reset", "Held for a block of 256 MiB");
  bytes("after_reset", "Held after cudaDeviceReset, beside a new context");
  bytes("after_release", "Held after then freeing and trimming, or unmapping");

  CONTROL("plain", plain);
  CASE("{pool}_pool", pooled, "pool=default|own");
  CASE("{block}_first", pooled, "block=freed|trimmed");
  CASE("mapped", mapped);
  share_process({plain, pooled, mapped});
}
