#pragma once

#include <functional>

#include "replay/allocator_model.hpp"
#include "support/text.hpp"

namespace cumemlab {

inline const std::vector<std::string> operation_names{"alloc", "free",   "busy", "wait",
                                                      "sync",  "finish", "trim"};

// A free has its block's bytes.
struct scenario_step : probe::step {
  long long line = 0;     // In its file, or its event in a snapshot; 0 if the file does not have it.
  std::string_view name;  // Of the block. It lasts as long as the call that is given it.
};

// Returns whether to go on.
using step_sink = std::function<bool(const scenario_step&)>;

// The steps are handed over one by one, any number of times, so that a long trace is never held in memory.
struct scenario {
  probe::pool_settings pool;
  std::vector<std::string> streams;
  std::function<void(const step_sink&)> for_each;
  model_maker model;  // That predicts it.
};

// Blocks are named a, b, c and so on.
scenario scenario_of(const probe::pool_settings& pool, std::vector<probe::step> steps);

// With each stream busy from its first use, and again after every sync or finish.
scenario with_host_ahead(scenario original);

// "alloc b 1920MiB", with the stream where there are several.
std::string to_string(const scenario_step& step, const scenario& in);
// As a file that reads the same.
std::string to_string(const scenario& whole);

// Follows a scenario, to tell whether a block's allocation comes before whatever a stream does next.
class stream_order {
 public:
  void take(const probe::step& next);
  bool may_free(int block, int stream) const;

 private:
  struct allocation {
    int stream = 0;
    long long number = 0;
  };
  probe::stream_gates gates_;
  std::vector<std::map<int, long long>> awaited_;  // By stream: how far it has waited for each other one.
  std::vector<allocation> allocations_;
  long long number_ = 0;
};

}  // namespace cumemlab
