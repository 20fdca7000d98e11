#pragma once

// A scenario's steps and their results, as the player and `cumemlab replay` both see them. Nothing here needs
// CUDA.

#include <algorithm>
#include <climits>
#include <map>
#include <vector>

namespace probe {

constexpr long long keep_all = LLONG_MAX;
// A pool takes and returns memory in these.
constexpr long long chunk_bytes = 32 << 20;

struct pool_settings {
  long long limit = 0;  // 0 is none.
  long long keep = 0;   // The release threshold.
};

enum class operation { alloc, free, busy, wait, sync, finish, trim };

constexpr int every_stream = -1;
constexpr int most_streams = 1024;

struct step {
  operation op = operation::trim;
  int stream = 0;
  int block = 0;    // A small number, which is used again once the block is freed.
  int awaited = 0;  // The stream that `wait` waits for.
  long long bytes = 0;
};

constexpr long long no_offset = LLONG_MIN;

// The offset is from the first block's address. The counters are the pool's, after the step.
struct step_result {
  long long offset = no_offset;
  long long reserved = 0;
  long long used = 0;
};

inline bool is_refused(const step& taken, const step_result& result) {
  return taken.op == operation::alloc && taken.bytes > 0 && result.offset == no_offset;
}

// Which streams stand still. A stream's `busy` is its gate, and `wait` puts a stream behind another's gates.
struct stream_gates {
  // For each stream: the gates that it is behind, each with the number of the step that put it there.
  std::vector<std::map<int, long long>> behind;

  // The stream's steps before this one have run.
  long long held_from(int stream) const {
    long long first = LLONG_MAX;
    for (const auto& [gate, number] : behind[stream]) first = std::min(first, number);
    return first;
  }

  bool any_closed() const {
    return std::any_of(behind.begin(), behind.end(), [](const auto& gates) { return !gates.empty(); });
  }

  void open(const std::vector<int>& opened) {
    for (auto& gates : behind) {
      for (const int gate : opened) gates.erase(gate);
    }
  }

  // Returns the gates that the step opens.
  std::vector<int> take(const step& next, long long number) {
    behind.resize(std::max<int>({int(behind.size()), next.stream + 1, next.awaited + 1}));
    if (next.op == operation::busy) behind[next.stream].emplace(next.stream, number);
    if (next.op == operation::wait) {
      for (const auto& [gate, since] : behind[next.awaited]) behind[next.stream].emplace(gate, number);
    }
    std::vector<int> opened;
    if (next.op != operation::sync && next.op != operation::finish) return opened;
    for (int gate = 0; gate < int(behind.size()); ++gate) {
      if (behind[next.stream == every_stream ? gate : next.stream].count(gate) != 0) opened.push_back(gate);
    }
    open(opened);
    return opened;
  }
};

}  // namespace probe
