#pragma once

#include <functional>

#include "replay/allocator_model.hpp"
#include "replay/ranges.hpp"

namespace cumemlab {

// Predicts what CUDA's pool does with each step. docs/replay.md gives the rules, which were fitted to
// measurements: NVIDIA documents none of them.
class pool_model final : public allocator_model {
 public:
  explicit pool_model(const probe::pool_settings& settings);

  probe::step_result take(const probe::step& next) override;

  long long high_water() const override { return high_water_; }
  long long pending() const override;
  long long largest_hole() const override;
  memory_finding explain_refusal(const probe::step& request, long long limit) override;

 private:
  struct block {
    long long offset = probe::no_offset;
    long long bytes = 0;
  };
  struct stream {
    ranges freed;                       // Not yet given back to the pool as a whole.
    long long oldest_free = LLONG_MAX;  // None of those is from an earlier step.
    std::map<int, long long> awaited;   // The step at which it last waited for each other stream.
  };
  // For a stream, the step before which its frees count.
  using horizon = std::function<long long(int)>;

  long long allocate(int in, long long bytes);
  long long reuse(int in, long long bytes, const horizon& before);
  long long occupy(const range& hole, long long bytes);
  void refuse(const range& hole, long long bytes);
  bool reclaim(const horizon& before);
  void make_hole(const range& freed);
  void note_if_backed(const range& hole);
  void forget_backed(long long address);
  long long take_idle(long long begin, long long end);
  long long unmap(long long bytes, bool oldest_first);
  void release(long long keep);
  void run_until(const probe::step& next);

  long long cap_;
  long long keep_;
  long long number_ = 0;
  long long reserved_ = 0;
  long long used_ = 0;
  long long high_water_ = 0;
  long long spare_ = 0;  // Reserved, and at no address.
  ranges holes_;
  ranges idle_;             // The whole chunks within holes that have memory.
  ranges idle_since_;       // The same, with `freed_at` in the order in which they became idle.
  std::set<range> backed_;  // The holes that have memory throughout.
  std::vector<block> blocks_;
  std::vector<stream> streams_;
  probe::stream_gates declared_;  // By the scenario.
  probe::stream_gates actual_;    // With the waits that the pool has added.
};

}  // namespace cumemlab
