#include "accounting/failure.hpp"

#include <algorithm>

namespace cumemlab::explain {
namespace {

// Of those who would have made room by giving way, the one who holds most.
verdict blame_a_holder(const failure_facts& failed, const ledger& held, std::int64_t shortfall) {
  verdict found{cause::card_full, shortfall};
  std::int64_t most = shortfall - 1;
  const auto consider = [&](std::int64_t bytes, const verdict& then) {
    if (bytes > most) most = bytes, found = then;
  };
  // A small neighbour is not to blame for a process that has filled the rest.
  if (failed.others >= held.meter / 10) consider(failed.others, {cause::neighbour, shortfall});
  for (const std::string framework : {pytorch, "JAX", "CuPy"}) {
    const std::int64_t reserved = held.allocated_by(framework);
    const std::int64_t cache = framework == pytorch && held.tensors >= 0 ? reserved - held.tensors : -1;
    // A framework empties its cache before it gives up, so what it has left then is in pieces.
    if (framework != failed.owner)
      consider(cache < 0 ? reserved : cache, {cause::framework_cache, shortfall, framework, cache});
    if (framework == failed.owner && cache >= held.meter / 20)
      consider(cache, {cause::framework_fragments, shortfall, framework, cache});
  }
  return found;
}

}  // namespace

verdict cause_of(const failure_facts& failed, const ledger& held) {
  if (failed.kind == request_kind::host_block) return {cause::host_memory};
  if (failed.card_free < 0) return {};
  if (failed.kind == request_kind::stack) return {cause::launch_stack, failed.bytes - failed.card_free};
  if (failed.kind == request_kind::code) return {cause::launch_code};
  const std::int64_t reserved = held.total(item::pool) + held.total(item::pool_idle);
  const bool is_pool = failed.kind == request_kind::pool_block;
  const bool is_capped = is_pool && failed.pool_limit > 0 && failed.pool_limit <= reserved + failed.card_free;
  const std::int64_t room = is_capped ? failed.pool_limit : reserved + failed.card_free;

  // The meter's step, and the driver's own tables, can refuse what only just fits.
  constexpr std::int64_t margin = 64 << 20;
  const std::int64_t beyond_live = failed.pool_live + failed.bytes - room;
  if (is_capped && beyond_live > 0) return {cause::pool_full, beyond_live};
  if (beyond_live > 0) return blame_a_holder(failed, held, beyond_live);
  if (failed.pool_pinned + failed.bytes > room)
    return {cause::pool_survivors, failed.pool_pinned + failed.bytes - room};
  const std::int64_t beyond_free = failed.bytes - failed.card_free;
  if (failed.pool_freed > 0 && (is_pool || beyond_free > 0)) return {cause::pool_pending};
  if (!is_pool && beyond_free > 0) return {cause::pool_keeps, beyond_free};
  const bool is_tight = failed.bytes == 0 ? failed.card_free < 16 * margin : beyond_live > -margin;
  if (is_tight) return is_capped ? verdict{cause::pool_full, 1} : blame_a_holder(failed, held, 1);
  return {};
}

}  // namespace cumemlab::explain
