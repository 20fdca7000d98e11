#include "accounting/ledger.hpp"

#include <algorithm>
#include <stdexcept>

namespace cumemlab::explain {

item item_named(std::string_view name) {
  const auto* found = std::ranges::find(item_descriptions, name, &item_description::name);
  if (found != item_descriptions.end()) return static_cast<item>(found - item_descriptions.begin());
  throw std::invalid_argument("unknown item \"" + std::string(name) + "\"");
}

std::int64_t ledger::total(item which) const {
  std::int64_t sum = 0;
  for (const row& each : rows) sum += each.item == which ? each.bytes : 0;
  return sum;
}

std::int64_t ledger::allocated_by(const std::string& owner) const {
  std::int64_t sum = 0;
  for (const row& each : rows) {
    if (is_block(each.item) && (owner.empty() || each.owner == owner)) sum += each.bytes;
  }
  return sum;
}

bool ledger::has_row(item which, const std::string& owner) const {
  return std::ranges::any_of(rows,
                             [&](const row& each) { return each.item == which && each.owner == owner; });
}

const allocator_counters* ledger::counters_of(std::string_view framework) const {
  const auto found = std::ranges::find(allocators, framework, &allocator_counters::framework);
  return found == allocators.end() ? nullptr : &*found;
}

void sort_sites(std::vector<site_row>& sites) {
  std::ranges::stable_sort(sites, std::greater{}, [](const site_row& each) {
    return std::pair(each.site != other_sites, each.bytes);
  });
  std::map<std::pair<item, std::string>, std::int64_t> rest;
  for (; !sites.empty() && (sites.size() > most_sites || sites.back().site == other_sites); sites.pop_back())
    rest[{sites.back().item, sites.back().owner}] += sites.back().bytes;
  for (const auto& [key, bytes] : rest) sites.push_back({key.first, key.second, other_sites, bytes});
}

void rename_sites(std::vector<site_row>& sites, const site_namer& name_of) {
  if (name_of && std::ranges::any_of(sites, is_unnamed, &site_row::site)) {
    std::map<std::tuple<item, std::string, std::string>, std::int64_t> sums;
    for (const site_row& each : sites)
      sums[{each.item, each.owner, is_unnamed(each.site) ? name_of(each.site) : each.site}] += each.bytes;
    sites.clear();
    for (const auto& [key, bytes] : sums)
      sites.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), bytes});
  }
  sort_sites(sites);
}

}  // namespace cumemlab::explain
