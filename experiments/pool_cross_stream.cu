// A block is freed in one stream, and another stream asks for as much. Three attributes of the pool decide
// whether it gets that block, gets new memory, or gets the block and is made to wait for the first stream.

#include <thread>

#include "probe/pools.hpp"
#include "probe/probe.hpp"
#include "probe/witness.cuh"

constexpr long long size = 64 * probe::mib;

// A pool that has handed out one block, and has room for another or is full.
struct one_block {
  probe::pool pool;
  void *first = nullptr, *second = nullptr;

  one_block(const std::string& space, const std::string& reuse, cudaStream_t stream) {
    probe::create_pool(pool, space == "full" ? size : 4 * size);
    probe::set_release_threshold(pool, UINT64_MAX);
    const auto set = [&](cudaMemPoolAttr attribute, const char* name) {
      int allowed = reuse == "all" || reuse == name;
      CHECK(cudaMemPoolSetAttribute(pool, attribute, &allowed));
    };
    set(cudaMemPoolReuseFollowEventDependencies, "events");
    set(cudaMemPoolReuseAllowOpportunistic, "opportunistic");
    set(cudaMemPoolReuseAllowInternalDependencies, "dependencies");
    CHECK(cudaMallocFromPoolAsync(&first, size, pool, stream));
  }
  ~one_block() {
    cudaDeviceSynchronize();
    cudaFree(second);
  }

  std::string ask_again(cudaStream_t stream) {
    const std::string outcome =
        probe::allocation_outcome(cudaMallocFromPoolAsync(&second, size, pool, stream));
    long long reserved = 0;
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
    return outcome != "succeeded" ? outcome : reserved > size ? "grew" : "reused";
  }
};

template <typename Measure>
void for_each_pool(probe::state& state, Measure measure) {
  if (probe::default_pool(state) == nullptr || !probe::can_cap_pools())
    state.skip("a capped pool takes driver 535 or later");
  probe::require_free(4 * size);
  for (const char* space : {"room", "full"}) {
    for (const char* reuse : {"all", "events", "opportunistic", "dependencies", "none"})
      state.record(probe::at(probe::at("got", "pool", space), "reuse", reuse), measure(space, reuse));
  }
}

// The free is queued behind a running kernel, and nothing orders the second stream after it.
void pending(probe::state& state) {
  probe::meter meter(state);
  for_each_pool(state, [&](const char* space, const char* reuse) {
    std::string got;
    const std::string order = probe::order_of(state, meter, cudaStreamNonBlocking, [&](probe::trial& trial) {
      one_block block(space, reuse, trial.held);
      trial.between([&] {
        CHECK(cudaFreeAsync(block.first, trial.held));
        got = block.ask_again(trial.other);
      });
    });
    return order == "overlap" ? got : got + "_and_waited";
  });
}

void ordered(probe::state& state) {
  probe::meter meter(state);
  const std::string how = state.word("free");
  const probe::stream freeing(cudaStreamNonBlocking), asking(cudaStreamNonBlocking);
  probe::owned<cudaEvent_t, cudaEventDestroy> freed;
  CHECK(cudaEventCreate(&freed.handle));
  for_each_pool(state, [&](const char* space, const char* reuse) {
    one_block block(space, reuse, freeing);
    probe::gate gate;
    if (how == "awaited") gate.close(freeing);
    CHECK(cudaFreeAsync(block.first, freeing));
    if (how == "awaited") {
      CHECK(cudaEventRecord(freed, freeing));
      CHECK(cudaStreamWaitEvent(asking, freed));
    } else if (how == "finished") {
      // A query might count as a synchronization, so a kernel says when the stream has got this far.
      probe::witness<<<1, 1, 0, freeing>>>(gate.flags);
      CHECK(cudaGetLastError());
      while (!gate.flags.value().opened) std::this_thread::yield();
    } else {
      CHECK(cudaStreamSynchronize(freeing));
    }
    const std::string got = block.ask_again(asking);
    gate.open_in_time(state);
    return got;
  });
}

EXPERIMENT("pool_cross_stream", /*revision*/ 1,
           "A block freed in another stream is not reused, or makes you wait") {
  choice("free", "awaited|finished|synchronized",
         "Pending but waited for by event, done, or synchronized with");
  outcome("got", "reused, grew or out_of_memory, and whether the stream then waited for the other");

  CONTROL("synchronized", ordered, "free=synchronized");
  CASE("pending", pending);
  CASE("{free}", ordered, "free=awaited|finished");
  share_process({pending, ordered});
}
