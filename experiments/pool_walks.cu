// Plays seeded random scenarios, each on a fresh pool: allocations, frees, busy streams, waits and trims. A
// walk's reading is a digest of every step's outcome, address and counters, so a driver that changes the pool
// in any way changes some of them. `cumemlab replay --seed N` shows one walk step by step.

#include "probe/player.cuh"
#include "probe/probe.hpp"
#include "probe/walks.hpp"

constexpr long long most_taken = 60 * 48 * probe::mib;

void require_capped_pools(probe::state& state) {
  probe::default_pool(state);
  if (!probe::can_cap_pools()) state.skip("a capped pool takes driver 535 or later");
  probe::require_free(most_taken);
}

// The control for the player: a block that is freed behind a gate must still be pending, and one that is
// freed in an idle stream must not.
void known_story(probe::state& state) {
  using probe::operation;
  require_capped_pools(state);
  std::vector<probe::step> steps{{operation::alloc, 0, 0, 0, 64 * probe::mib}};
  if (state.word("stream") == "busy") steps.push_back({operation::busy, 0});
  steps.insert(steps.end(), {{operation::free, 0}, {operation::alloc, 1, 0, 0, 64 * probe::mib}});
  state.record("reserved", probe::player().play({}, steps).back().reserved);
}

void play_walks(probe::state& state) {
  require_capped_pools(state);
  probe::player player;
  const long long first = state.number("first_seed");
  for (long long seed = first; seed < first + state.number("seeds"); ++seed) {
    if (probe::has_several_streams(seed) != (state.word("streams") == "several")) continue;
    const probe::walk walk = probe::random_walk(seed);
    state.record(probe::at("walk", "seed", seed), probe::digest_of(player.play(walk.pool, walk.steps)));
    std::size_t free = 0, total = 0;
    CHECK(cudaMemGetInfo(&free, &total));
    if (free < most_taken) state.doubt("another process may have taken memory that a walk asked for");
  }
}

EXPERIMENT("pool_walks", /*revision*/ 1, "Random walks through a pool show any change in how it works") {
  number("first_seed", 1, 1, 1'000'000'000, "The first seed");
  number("seeds", 320, 4, 100'000, "How many seeds; every fourth has several streams");
  choice("streams", "one|several", "Which of those walks are played");
  choice("stream", "busy|idle", "In the controls: whether a kernel is running ahead of the free");
  bytes("reserved", "Held by the pool once another stream has asked for a freed block's size");
  outcome("walk", "Digest of each step's outcome, address and counters");

  CONTROL("free_{stream}", known_story, "stream=busy|idle CUDA_DEVICE_MAX_CONNECTIONS=32");
  CASE("one_stream", play_walks, "CUDA_DEVICE_MAX_CONNECTIONS=32");
  CASE("several_streams", play_walks, "streams=several CUDA_DEVICE_MAX_CONNECTIONS=32");
  share_process({known_story, play_walks});
}
