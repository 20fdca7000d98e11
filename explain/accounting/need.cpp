#include "accounting/need.hpp"

#include <algorithm>

namespace cumemlab::explain {
namespace {

std::vector<allocator_counters> those_with_a_peak(const ledger& held) {
  std::vector<allocator_counters> all = held.allocators;
  std::erase_if(all, [](const allocator_counters& each) { return each.live_peak <= 0; });
  return all;
}

std::int64_t reserved_by(const std::vector<allocator_counters>& allocators, const ledger& held) {
  std::int64_t sum = 0;
  for (const allocator_counters& each : allocators) {
    const auto has = [&](item which) { return held.has_row(which, each.framework); };
    sum += held.allocated_by(each.framework);
    // A framework that allocates from pools has what is idle in them too.
    if (has(item::pool) || (!has(item::plain) && !has(item::vmm))) sum += held.total(item::pool_idle);
  }
  return sum;
}

}  // namespace

need& need::operator+=(const need& more) {
  bytes += more.bytes;
  has_framework = has_framework || more.has_framework;
  live_peak += more.live_peak;
  cache += more.cache;
  retries += more.retries;
  return *this;
}

const snapshot& most_outside_of(const history& process, int device) {
  const std::vector<allocator_counters> allocators = those_with_a_peak(end_of(process, device).ledger);
  return *std::ranges::max_element(process.snapshots, {}, [&](const snapshot& each) {
    return std::pair(each.ledger.device == device, each.ledger.meter - reserved_by(allocators, each.ledger));
  });
}

need need_of(const history& process, int device) {
  const ledger& peak = peak_of(process, device).ledger;
  const ledger& end = end_of(process, device).ledger;
  const std::vector<allocator_counters> allocators = those_with_a_peak(end);
  need found{peak.meter, !allocators.empty()};
  if (!found.has_framework) return found;
  for (const allocator_counters& each : allocators) {
    // What it has taken since its last answer may all be live.
    found.live_peak +=
        each.live_peak + std::max<std::int64_t>(end.allocated_by(each.framework) - each.reserved, 0);
    found.retries += each.retries;
  }
  const ledger& outside = most_outside_of(process, device).ledger;
  found.bytes = std::min(peak.meter, found.live_peak + outside.meter - reserved_by(allocators, outside));
  found.cache = std::max<std::int64_t>(reserved_by(allocators, peak) - found.live_peak, 0);
  return found;
}

}  // namespace cumemlab::explain
