#include "compare/workload_verdict.hpp"

#include <algorithm>
#include <functional>

namespace cumemlab {
namespace {

struct placed_site {
  const workload_site* site;
  std::string scope;  // The site without its line.
  long line = 0;
  std::string function;
  const placed_site* partner = nullptr;
};

// A Python site is "FILE:LINE in FUNCTION". In order of scope, then of line.
std::vector<placed_site> placed(const std::vector<workload_site>& sites) {
  std::vector<placed_site> all;
  for (const workload_site& each : sites) {
    const std::size_t function = each.site.rfind(" in ");
    const std::size_t colon = function == std::string::npos ? function : each.site.rfind(':', function);
    const bool has_line = colon != std::string::npos;
    all.push_back({&each, has_line ? each.site.substr(0, colon) + each.site.substr(function) : each.site,
                   has_line ? std::atol(each.site.c_str() + colon + 1) : 0,
                   has_line ? each.site.substr(function) : each.site});
  }
  std::ranges::stable_sort(all, {}, [](const placed_site& each) { return std::tie(each.scope, each.line); });
  return all;
}

bool is_same_row(const placed_site& a, const placed_site& b) {
  return a.site->item == b.site->item && a.site->library == b.site->library;
}

// How far the nearest matched line above it has moved.
long shift_at(const placed_site& old, const std::vector<placed_site>& before) {
  long shift = 0;
  for (const placed_site* each = before.data(); each != &old; ++each) {
    if (each->scope == old.scope && each->partner != nullptr) shift = each->partner->line - each->line;
  }
  return shift;
}

}  // namespace

std::vector<site_change> changed_sites(const std::vector<workload_site>& before,
                                       const std::vector<workload_site>& after) {
  std::vector<placed_site> first = placed(before), second = placed(after);
  using test = std::function<bool(const placed_site& old, const placed_site& now)>;
  const auto is_last_in_scope = [](const placed_site& one, const std::vector<placed_site>& all) {
    return std::ranges::count_if(all, [&](const placed_site& each) {
             return each.partner == nullptr && each.scope == one.scope && is_same_row(each, one);
           }) == 1;
  };
  // From the surest sign that two are one site to the weakest.
  for (const test& is_same : std::initializer_list<test>{
           [](auto&old, auto&now) {
             return old.site->site == now.site->site && old.site->bytes == now.site->bytes;
           },
           [](auto&old, auto&now) { return old.scope == now.scope && old.site->bytes == now.site->bytes; },
           [&](auto&old, auto&now) {
             return old.scope == now.scope && old.line + shift_at(old, first) == now.line;
           },
           [&](auto&old, auto&now) {
             return old.scope == now.scope && is_last_in_scope(old, first) && is_last_in_scope(now, second);
           },
           [](auto&old, auto&now) {
             return old.function == now.function && old.site->bytes == now.site->bytes;
           }}) {
    for (placed_site& old : first) {
      const auto now = std::ranges::find_if(second, [&](const placed_site& each) {
        return old.partner == nullptr && each.partner == nullptr && is_same_row(old, each) &&
               is_same(old, each);
      });
      if (now == second.end()) continue;
      old.partner = &*now;
      now->partner = &old;
    }
  }

  std::vector<site_change> changes;
  changes.reserve(first.size() + second.size());
  for (const placed_site& now : second)
    changes.push_back({now.site->item, now.site->library, now.site->site,
                       now.partner != nullptr ? now.partner->site->bytes : 0, now.site->bytes});
  for (const placed_site& old : first) {
    if (old.partner == nullptr)
      changes.push_back({old.site->item, old.site->library, old.site->site, old.site->bytes});
  }
  std::erase_if(changes, [](const site_change& each) { return each.before == each.after; });
  std::ranges::stable_sort(changes, std::greater{}, &site_change::growth);
  return changes;
}

}  // namespace cumemlab
