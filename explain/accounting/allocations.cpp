#include "accounting/allocations.hpp"

#include <algorithm>
#include <set>

#include "probe/scenario.hpp"

namespace cumemlab::explain {

void allocations::change_sum(int device, item which, const std::string& owner, const std::string& site,
                             std::int64_t bytes) {
  auto place = sums_.find(std::tie(device, which, owner, site));
  if (place == sums_.end()) place = sums_.try_emplace({device, which, owner, site}).first;
  if ((place->second += bytes) == 0) sums_.erase(place);
  totals_[{device, which}] += bytes;
}

void allocations::count_in_page(const events::allocated& made, handle page, std::int64_t bytes) {
  const auto [place, is_new] = pages_.try_emplace(page, shared_page{made.owner, made.site});
  shared_page& shared = place->second;
  const std::int64_t old_slack = is_new ? 0 : page_bytes - shared.used;
  shared.used += bytes;
  const std::int64_t slack = shared.used == 0 ? 0 : page_bytes - shared.used;
  change_sum(made.device, item::rounding, shared.owner, shared.site, slack - old_slack);
  if (shared.used == 0) pages_.erase(place);
}

void allocations::count(const events::allocated& made, int sign) {
  if (made.family == family::managed || made.family == family::pinned) {
    in_no_row_[{made.device, made.family}] += sign * made.bytes;
    return;
  }
  if (made.family == family::pool) {
    pool_use& use = pools_[{made.device, made.pool}];
    use.peak = std::max(use.peak, use.live += sign * made.bytes);
  }
  const item which = made.family == family::plain  ? item::plain
                     : made.family == family::pool ? item::pool
                                                   : item::vmm;
  change_sum(made.device, which, made.owner, made.site, sign * made.bytes);
  if (made.family != family::plain) return;
  const auto offset = static_cast<std::int64_t>(made.key % page_bytes);
  const std::int64_t head = offset == 0 ? 0 : std::min(made.bytes, page_bytes - offset);
  const std::int64_t tail = (made.bytes - head) % page_bytes;
  if (head > 0) count_in_page(made, made.key / page_bytes, sign * head);
  if (tail > 0) count_in_page(made, (made.key + made.bytes) / page_bytes, sign * tail);
}

void allocations::drop(reference& gone) {
  if (gone.memory.use_count() == 1) count(*gone.memory, -1);
  gone.memory.reset();
}

void allocations::add(const events::allocated& made, std::uint64_t serial) {
  if (made.family == family::vmm) {
    drop(handles_[made.key]);
    handles_[made.key] = {std::make_shared<events::allocated>(made), serial, 1};
  } else {
    free({made.key, serial});
    blocks_[made.key] = {made, serial};
  }
  count(made, 1);
}

void allocations::free(const events::freed& ended) {
  const auto found = blocks_.find(ended.address);
  if (found == blocks_.end() || found->second.serial > ended.began) return;
  count(found->second.made, -1);
  blocks_.erase(found);
}

void allocations::map(const events::mapped& made, std::uint64_t serial) {
  const auto found = handles_.find(made.allocation);
  // An imported handle is another process's memory.
  if (found == handles_.end()) return;
  drop(mappings_[made.address]);
  mappings_[made.address] = {found->second.memory, serial, made.bytes};
}

void allocations::retain(const events::handle_retained& again, std::uint64_t serial) {
  const reference* mapping = mapping_at(again.address);
  if (mapping == nullptr) return;
  ++handles_.try_emplace(again.allocation, reference{mapping->memory, serial}).first->second.amount;
}

void allocations::release(const events::handle_released& ended) {
  const auto found = handles_.find(ended.allocation);
  if (found == handles_.end() || found->second.serial > ended.began || --found->second.amount > 0) return;
  drop(found->second);
  handles_.erase(found);
}

void allocations::unmap(const events::unmapped& ended) {
  const handle end = ended.address + ended.bytes;
  for (auto each = mappings_.lower_bound(ended.address); each != mappings_.end() && each->first < end;) {
    if (each->second.serial > ended.began) {
      ++each;
      continue;
    }
    drop(each->second);
    each = mappings_.erase(each);
  }
}

void allocations::drop_context(handle context) {
  std::erase_if(blocks_, [&](const auto& entry) {
    const events::allocated& made = entry.second.made;
    const bool goes = made.context == context && made.family != family::pool;
    if (goes) count(made, -1);
    return goes;
  });
}

const allocations::reference* allocations::mapping_at(handle address) const {
  auto found = mappings_.upper_bound(address);
  if (found == mappings_.begin()) return nullptr;
  --found;
  return address < found->first + found->second.amount ? &found->second : nullptr;
}

const events::allocated* allocations::allocation_at(handle address) const {
  if (const auto found = blocks_.find(address); found != blocks_.end()) return &found->second.made;
  const reference* mapping = mapping_at(address);
  return mapping != nullptr ? mapping->memory.get() : nullptr;
}

std::optional<int> allocations::device_of_address(handle address) const {
  const events::allocated* found = allocation_at(address);
  return found != nullptr ? std::optional(found->device) : std::nullopt;
}

std::optional<int> allocations::device_of_handle(handle allocation) const {
  const auto found = handles_.find(allocation);
  return found == handles_.end() ? std::nullopt : std::optional(found->second.memory->device);
}

void allocations::add_to(ledger& into) const {
  for (const auto& [key, bytes] : sums_) {
    const auto& [device, which, owner, site] = key;
    if (device == into.device) into.sites.push_back({which, owner, site, bytes});
  }
  for (const auto& [key, bytes] : in_no_row_) {
    if (key.first == into.device) (key.second == family::managed ? into.managed : into.pinned) = bytes;
  }
}

std::int64_t allocations::total(int device, std::optional<item> which) const {
  std::int64_t sum = 0;
  for (const auto& [key, bytes] : totals_)
    sum += key == std::pair(device, which.value_or(key.second)) ? bytes : 0;
  return sum;
}

std::int64_t allocations::allocated_by(int device, std::string_view owner) const {
  std::int64_t sum = 0;
  for (const auto& [key, bytes] : sums_) {
    if (std::get<0>(key) == device && std::get<1>(key) != item::rounding && std::get<2>(key) == owner)
      sum += bytes;
  }
  return sum;
}

void allocations::forget_frees(int device) {
  for (auto& [key, use] : pools_) use.peak = key.first == device ? use.live : use.peak;
  std::erase_if(pools_, [](const auto& each) { return each.second.peak == 0; });
}

void allocations::describe_pools(int device, std::optional<handle> pool, failure_facts& into) const {
  constexpr handle chunk = probe::chunk_bytes;
  for (const auto& [key, use] : pools_) {
    if (key != std::pair(device, pool.value_or(key.second))) continue;
    into.pool_live += use.live;
    into.pool_freed += use.peak - use.live;
  }
  std::set<handle> touched;
  for (const auto& [address, each] : blocks_) {
    const events::allocated& made = each.made;
    if (made.family != family::pool || made.device != device || made.pool != pool.value_or(made.pool))
      continue;
    for (handle index = address / chunk; index * chunk < address + made.bytes; ++index) touched.insert(index);
  }
  into.pool_pinned = static_cast<std::int64_t>(touched.size() * chunk);
}

std::size_t allocations::size() const {
  return blocks_.size() + pages_.size() + handles_.size() + mappings_.size() + sums_.size();
}

}  // namespace cumemlab::explain
