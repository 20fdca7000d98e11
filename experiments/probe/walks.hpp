#pragma once

// Seeded random scenarios. Changing what a seed gives raises the revision of pool_walks.

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "probe/scenario.hpp"

namespace probe {

struct walk {
  pool_settings pool;
  std::vector<step> steps;
};

inline bool has_several_streams(long long seed) { return seed % 4 == 0; }

// The standard fixes this engine's numbers, but not what its distributions make of them.
struct dice {
  std::mt19937_64 engine;
  long long below(long long count) { return static_cast<long long>(engine() % count); }
  long long one_of(const std::vector<long long>& choices) {
    return choices[below(static_cast<long long>(choices.size()))];
  }
};

// Few different sizes make ties between holes common; odd ones try the rounding.
inline long long random_size(dice& roll, long long kind, long long most_mib) {
  if (kind == 0) return roll.one_of({8, 16, 16, 32, 48, 64}) << 20;
  if (kind == 1) return (1 + roll.below(most_mib / 32)) << 25;
  if (kind == 2) return (1 + roll.below(most_mib)) << 20;
  return 1 + roll.below((most_mib << 20) >> roll.below(20));
}

inline walk random_walk(long long seed, std::size_t length = 60) {
  dice roll{std::mt19937_64(seed)};
  const long long streams = has_several_streams(seed) ? 2 + roll.below(3) : 1;
  walk made;
  made.pool.limit = roll.one_of({1 << 30, 1 << 30, 1 << 29, 1 + roll.below(1 << 30), 0});
  made.pool.keep = roll.one_of({0, 0, keep_all, keep_all, roll.below(1 << 29)});
  // Without a limit, sixty blocks of 48 MiB are all that a walk can take.
  const long long most_mib = made.pool.limit == 0 ? 48 : roll.one_of({128, 256, 512});
  const long long kind = made.pool.limit == 0 ? 2 + roll.below(3) : roll.below(6);
  stream_gates gates;
  std::vector<std::pair<step, long long>> live;
  std::vector<int> unused;
  while (made.steps.size() < length) {
    const long long number = static_cast<long long>(made.steps.size()) + 1, choice = roll.below(100);
    step next{operation::trim, static_cast<int>(roll.below(streams))};
    if (choice < 39) {
      if (unused.empty()) unused.push_back(static_cast<int>(live.size()));
      next = {operation::alloc, next.stream, unused.back()};
      next.bytes = random_size(roll, kind < 4 ? kind : roll.below(4), most_mib);
      unused.pop_back();
      live.emplace_back(next, number);
    } else if (choice < 76) {
      if (live.empty()) continue;
      std::swap(live[roll.below(static_cast<long long>(live.size()))], live.back());
      const auto [allocated, when] = live.back();
      live.pop_back();
      const bool anywhere = choice < 46 && when < gates.held_from(allocated.stream);
      next = {operation::free, anywhere ? next.stream : allocated.stream, allocated.block};
      unused.push_back(allocated.block);
    } else if (choice < 84) {
      next.op = operation::busy;
    } else if (choice < 90) {
      if (streams == 1) continue;
      next.op = operation::wait;
      next.awaited = static_cast<int>((next.stream + 1 + roll.below(streams - 1)) % streams);
    } else if (choice < 98) {
      next.op = choice < 95 ? operation::sync : operation::finish;
      if (roll.below(4) == 0) next.stream = every_stream;
    }
    gates.take(next, number);
    made.steps.push_back(next);
  }
  return made;
}

// One word for every step's outcome, address and counters. It tells walks apart, as 64-bit FNV-1a does.
inline std::string digest_of(const std::vector<step_result>& results) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const step_result& each : results) {
    for (const std::uint64_t field : {each.offset, each.reserved, each.used}) {
      for (int shift = 0; shift < 64; shift += 8) hash = (hash ^ (field >> shift & 0xff)) * 0x100000001b3;
    }
  }
  std::string word;
  for (; word.size() < 10; hash /= 26) word += static_cast<char>('a' + hash % 26);
  return word;
}

}  // namespace probe
