#pragma once

#include "diagnosis/shortage.hpp"

namespace cumemlab {

enum class failure_cause {
  unknown,
  full,
  over_limit,
  neighbour,
  framework_cache,
  framework_fragments,
  pool_non_extension,
  pool_fragmentation,
  pool_survivors,
  pool_release_threshold,
  stack_reservation,
  context_growth,
  host_memory,
};
inline std::vector<std::string> names_of(failure_cause /*tag*/) {
  return {"unknown",
          "full",
          "over_limit",
          "neighbour",
          "framework_cache",
          "framework_fragments",
          "pool_non_extension",
          "pool_fragmentation",
          "pool_survivors",
          "pool_release_threshold",
          "stack_reservation",
          "context_growth",
          "host_memory"};
}

struct memory_finding {
  failure_cause cause = failure_cause::unknown;
  std::int64_t shortfall = 0;
  framework_facts framework;  // Whose cache it is.
};

memory_finding find_cause(const shortage& facts);

}  // namespace cumemlab
