#pragma once

#include "accounting/history.hpp"

namespace cumemlab::explain {

// What a process could not have done without. A caching allocator holds more than that wherever it can.
struct need {
  std::int64_t bytes = 0;  // Its peak, where no framework has told its own.
  bool has_framework = false;
  std::int64_t live_peak = 0;
  std::int64_t cache = 0;  // The rest of the frameworks' reserve at the peak.
  std::int64_t retries = 0;

  need& operator+=(const need& more);
};

need need_of(const history& process, int device);

// The one with the most outside the allocators that have answered by the end.
const snapshot& most_outside_of(const history& process, int device);

}  // namespace cumemlab::explain
