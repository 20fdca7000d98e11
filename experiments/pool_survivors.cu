// A pool takes and returns memory in large steps, and one live block pins its whole step. Fill a pool, free
// all but one block in sixteen, synchronize and trim: if the survivors are scattered, nothing comes back.

#include <vector>

#include "probe/arena.hpp"
#include "probe/pools.hpp"
#include "probe/probe.hpp"

constexpr long long block_bytes = 2 * probe::mib;

bool can_allocate(const probe::arena& arena, long long bytes) {
  void* block = nullptr;
  if (probe::allocation_outcome(cudaMallocFromPoolAsync(&block, bytes, arena.pool, nullptr)) != "succeeded")
    return false;
  CHECK(cudaFreeAsync(block, nullptr));
  CHECK(cudaStreamSynchronize(nullptr));
  return true;
}

void leave_survivors(probe::state& state) {
  probe::meter meter(state);
  probe::arena arena(state);
  probe::pool long_lived;
  probe::create_pool(long_lived);
  const std::string survivors = state.word("survivors");
  const std::size_t blocks = 39 * arena.part / block_bytes;
  std::vector<void*> temporary, kept;
  for (std::size_t i = 0; i < blocks; ++i) {
    const bool survives = survivors == "together" ? i < (blocks + 15) / 16 : i % 16 == 0;
    void* block = nullptr;
    CHECK(cudaMallocFromPoolAsync(&block, block_bytes,
                                  survives && survivors == "own_pool" ? long_lived : arena.pool, nullptr));
    (survives ? kept : temporary).push_back(block);
  }
  for (void* block : temporary) CHECK(cudaFreeAsync(block, nullptr));
  CHECK(cudaDeviceSynchronize());
  state.record("reserved_after_sync", arena.reserved());
  CHECK(cudaMemPoolTrimTo(arena.pool, 0));
  state.record("reserved_after_trim", arena.reserved());
  state.record("live", kept.size() * block_bytes);
  meter.total("device_memory_held");

  long long parts = 40;
  while (parts > 0 && !can_allocate(arena, parts * arena.part)) --parts;
  state.record("largest_request", parts);
  // Only on the whole card does cudaMalloc compete with the pool for the same memory.
  probe::owned<void*, cudaFree> beside;
  if (!arena.capped)
    state.record("malloc_of_half", probe::allocation_outcome(cudaMalloc(&beside.handle, 20 * arena.part)));
  probe::doubt_if_crowded(state, meter, arena);
  for (void* block : kept) CHECK(cudaFreeAsync(block, nullptr));
  CHECK(cudaDeviceSynchronize());
}

EXPERIMENT("pool_survivors", /*revision*/ 1, "A few scattered blocks pin a whole pool") {
  number("arena_mib", 2560, 0, 1 << 20, "The pool's cap; 0 is the default pool on the whole card");
  choice("survivors", "scattered|together|own_pool", "Where the blocks that stay are allocated");
  bytes("reserved_after_sync", "Held by the pool after synchronizing");
  bytes("reserved_after_trim", "Held by the pool after trimming it");
  bytes("live", "Still allocated");
  bytes("device_memory_held", "Not available to cudaMalloc or another process");
  count("largest_request", "The most that one request gets, in steps of 2.5 % of the cap");
  outcome("malloc_of_half", "cudaMalloc of half the card");

  CONTROL("together", leave_survivors, "survivors=together");
  CASE("scattered", leave_survivors);
  CASE("own_pool", leave_survivors, "survivors=own_pool");
  OPT_IN_CASE("whole_card", leave_survivors, "arena_mib=0");
  share_process({leave_survivors});
}
