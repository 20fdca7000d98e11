#pragma once

#include "accounting/ledger.hpp"
#include "diagnosis/shortage.hpp"

namespace cumemlab::explain {

struct neighbour {
  std::int64_t pid = 0;
  std::string program;  // Empty where process ids are another namespace's.
  std::int64_t bytes = 0;

  bool operator==(const neighbour&) const = default;
};

// What was so when a call ran out of memory.
struct failure_facts {
  request_kind kind = request_kind::other;
  std::string call;
  std::string owner;
  std::string site;
  std::int64_t bytes = 0;       // 0 if the call does not say.
  std::int64_t card_free = -1;  // Negative if it is not known.
  std::int64_t others = 0;      // Held by all other processes, of which NVML lists `neighbours`.
  std::vector<neighbour> neighbours;
  std::int64_t pool_limit = 0;  // The rest is about the pool that has this limit, or with none about all.
  std::int64_t pool_live = 0;
  std::int64_t pool_pinned = 0;  // In the chunks that live blocks touch.
  std::int64_t pool_freed = 0;   // Since the last synchronization, and not used again; at least.
  // A framework tells of its own refusals, which name no call. Their `site` is the user's line.
  std::string library_site;
  std::int64_t framework_limit = 0;

  bool operator==(const failure_facts&) const = default;
};

}  // namespace cumemlab::explain
