#include "diagnosis/finding.hpp"

namespace cumemlab {
namespace {

using enum failure_cause;

// Of those who would have made room by giving way, the one who holds most.
memory_finding blame_a_holder(const shortage& facts, std::int64_t shortfall) {
  memory_finding found{full, shortfall};
  std::int64_t most = shortfall - 1;
  const auto consider = [&](std::int64_t bytes, const memory_finding& then) {
    if (bytes <= most) return;
    most = bytes;
    found = then;
  };
  // A small neighbour is not to blame for a process that has filled the rest.
  if (facts.others >= facts.held / 10) consider(facts.others, {neighbour, shortfall});
  for (const framework_facts& each : facts.frameworks) {
    // A framework empties its cache before it gives up, so what it has left then is in pieces.
    if (each.name != facts.asker)
      consider(each.idle.value_or(each.reserved), {framework_cache, shortfall, each});
    if (each.name == facts.asker && each.idle >= facts.held / 20)
      consider(*each.idle, {framework_fragments, shortfall, each});
  }
  return found;
}

memory_finding blame_pending_frees(const shortage& facts) {
  const bool is_in_pieces = facts.kind == request_kind::pool_block && facts.pool.pending >= facts.bytes;
  return {is_in_pieces ? pool_fragmentation : pool_non_extension};
}

// The pool rounds its limit up, so a request just over it can still be helped.
memory_finding after_a_trial(const shortage& facts) {
  const std::int64_t beyond_live = facts.pool.live + facts.bytes - facts.pool.limit;
  if (*facts.pool.is_helped_by_sync) return blame_pending_frees(facts);
  return beyond_live > 0 ? memory_finding{over_limit, beyond_live} : memory_finding{pool_survivors};
}

}  // namespace

memory_finding find_cause(const shortage& facts) {
  const pool_facts& pool = facts.pool;
  if (pool.is_helped_by_sync) return after_a_trial(facts);
  if (facts.kind == request_kind::host_block) return {host_memory};
  if (!facts.card_free) return {};
  const std::int64_t beyond_free = facts.bytes - *facts.card_free;
  if (facts.kind == request_kind::stack) return {stack_reservation, beyond_free};
  if (facts.kind == request_kind::code) return {context_growth};
  const bool is_pool = facts.kind == request_kind::pool_block;
  const bool is_capped = is_pool && pool.limit > 0 && pool.limit <= pool.reserved + *facts.card_free;
  const std::int64_t room = is_capped ? pool.limit : pool.reserved + *facts.card_free;

  // The meter's step, and the driver's own tables, can refuse what only just fits.
  constexpr std::int64_t margin = 64 << 20;
  const std::int64_t beyond_live = pool.live + facts.bytes - room;
  if (is_capped && beyond_live > 0) return {over_limit, beyond_live};
  if (beyond_live > 0) return blame_a_holder(facts, beyond_live);
  if (pool.pinned + facts.bytes > room) return {pool_survivors, pool.pinned + facts.bytes - room};
  if (pool.pending > 0 && (is_pool || beyond_free > 0)) return blame_pending_frees(facts);
  if (!is_pool && beyond_free > 0) return {pool_release_threshold, beyond_free};
  const bool is_tight = facts.bytes == 0 ? *facts.card_free < 16 * margin : beyond_live > -margin;
  if (is_tight) return is_capped ? memory_finding{over_limit, 1} : blame_a_holder(facts, 1);
  return {};
}

}  // namespace cumemlab
