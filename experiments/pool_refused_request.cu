// A pool that cannot serve a request first grows as far as it can, and only then refuses. If its release
// threshold is high it keeps all of that, so one failed cudaMallocAsync can take the whole card.

#include <optional>

#include "probe/arena.hpp"
#include "probe/child.hpp"
#include "probe/pools.hpp"
#include "probe/probe.hpp"

std::string try_malloc(std::size_t bytes) {
  void* block = nullptr;
  const std::string outcome = probe::allocation_outcome(cudaMalloc(&block, bytes));
  CHECK(cudaFree(block));
  return outcome;
}

void ask_for_too_much(probe::state& state) {
  const bool whole_card = state.number("arena_mib") == 0;
  std::optional<probe::child> other;
  if (whole_card) other.emplace();
  probe::meter meter(state);
  if (whole_card && meter.has_company()) state.doubt("another process shares the card that this case fills");
  if (other && other->run([] { return cudaSetDevice(0); }) != cudaSuccess)
    state.skip("a second process cannot use this GPU");
  const probe::arena arena(state);
  probe::set_release_threshold(arena.pool, state.word("threshold") == "max" ? UINT64_MAX : 0);

  void *live = nullptr, *refused = nullptr;
  CHECK(cudaMallocFromPoolAsync(&live, 10 * arena.part, arena.pool, nullptr));
  CHECK(cudaDeviceSynchronize());
  const long long before = arena.reserved();
  const long long asked = state.number("percent") * 40 * arena.part / 100;
  state.record("request",
               probe::allocation_outcome(cudaMallocFromPoolAsync(&refused, asked, arena.pool, nullptr)));
  if (refused != nullptr) CHECK(cudaFreeAsync(refused, nullptr));
  if (!whole_card) probe::doubt_if_crowded(state, meter, arena);
  state.record("kept[after=request]", arena.reserved() - before);
  CHECK(cudaDeviceSynchronize());
  state.record("kept[after=synchronize]", arena.reserved() - before);
  if (state.word("then") == "trim") CHECK(cudaMemPoolTrimTo(arena.pool, 0));
  state.record("left_in_pool", arena.reserved() - before);

  if (other) {
    const bool served = other->run([] { return try_malloc(1024 * probe::mib) == "succeeded"; });
    state.record("malloc[by=other_process]", served ? "succeeded" : "out_of_memory");
    state.record("malloc[by=this_process]", try_malloc(1024 * probe::mib));
  }
  CHECK(cudaFreeAsync(live, nullptr));
  CHECK(cudaDeviceSynchronize());
}

EXPERIMENT("pool_refused_request", /*revision*/ 1, "A refused request leaves the pool holding everything") {
  forks();
  number("arena_mib", 2560, 0, 1 << 20, "The pool's cap; 0 is the default pool and the whole card");
  number("percent", 90, 1, 100, "The request, as a share of that; a quarter is live already");
  choice("threshold", "max|0", "The pool's release threshold");
  choice("then", "nothing|trim", "Whether cudaMemPoolTrimTo follows the refusal");
  outcome("request", "What came of the request");
  bytes("kept", "What the pool holds beyond the live block");
  bytes("left_in_pool", "The same in the end");
  outcome("malloc", "A cudaMalloc of 1 GiB after that");

  CONTROL("fits", ask_for_too_much, "percent=50 threshold=0");
  CASE("threshold_{threshold}", ask_for_too_much, "threshold=max|0");
  CASE("trimmed", ask_for_too_much, "then=trim");
  OPT_IN_CASE("whole_card_threshold_{threshold}", ask_for_too_much, "arena_mib=0 threshold=max|0");
  OPT_IN_CASE("whole_card_trimmed", ask_for_too_much, "arena_mib=0 then=trim");
  share_process({ask_for_too_much});
}
