// The default pool is no cache until it is told to be one: its release threshold is 0, so every kind of
// synchronization hands its unused memory back, and the next allocation starts from nothing.

#include "probe/pools.hpp"
#include "probe/probe.hpp"

void free_then_synchronize(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(512 * probe::mib);
  const cudaMemPool_t pool = probe::default_pool(state);
  std::uint64_t first_threshold = 0;
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &first_threshold));
  if (state.number("threshold_mib") >= 0)
    probe::set_release_threshold(pool, state.number("threshold_mib") * probe::mib);
  const bool frees = state.word("block") == "freed";
  probe::stream stream;
  probe::owned<cudaEvent_t, cudaEventDestroy> event;
  CHECK(cudaEventCreate(&event.handle));

  for (const std::string after :
       {"query", "stream_sync", "event_sync", "device_sync", "trim", "sync_and_trim"}) {
    void* block = nullptr;
    CHECK(cudaMallocAsync(&block, 256 * probe::mib, stream));
    if (frees) CHECK(cudaFreeAsync(block, stream));
    CHECK(cudaEventRecord(event, stream));
    while (cudaStreamQuery(stream) == cudaErrorNotReady) continue;

    if (after == "stream_sync" || after == "sync_and_trim") CHECK(cudaStreamSynchronize(stream));
    if (after == "event_sync") CHECK(cudaEventSynchronize(event));
    if (after == "device_sync") CHECK(cudaDeviceSynchronize());
    if (after == "trim" || after == "sync_and_trim") CHECK(cudaMemPoolTrimTo(pool, 0));
    long long reserved = 0;
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
    state.record(probe::at("reserved", "after", after), reserved);

    if (!frees) CHECK(cudaFreeAsync(block, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemPoolTrimTo(pool, 0));
  }
  probe::set_release_threshold(pool, first_threshold);
}

EXPERIMENT("pool_release_threshold", /*revision*/ 1,
           "The default pool gives everything back at each synchronization") {
  number("threshold_mib", -1, -1, 1 << 20, "The release threshold; -1 leaves it alone");
  choice("block", "freed|live", "Whether the 256 MiB block is freed first");
  bytes("reserved", "Held by the pool");

  CONTROL("live_block", free_then_synchronize, "block=live");
  CASE("default", free_then_synchronize);
  CASE("threshold_128", free_then_synchronize, "threshold_mib=128");
  CASE("threshold_1024", free_then_synchronize, "threshold_mib=1024");
  share_process({free_then_synchronize});
}
