#include <algorithm>
#include <set>

#include "compare/compare.hpp"

namespace cumemlab {
namespace {

void pool(experiment& into, const experiment& more) {
  for (const experiment_case& each : more.cases) {
    const auto same = std::ranges::find(into.cases, case_id(each), case_id);
    if (same == into.cases.end()) {
      into.cases.push_back(each);
    } else {
      same->repetitions.insert(same->repetitions.end(), each.repetitions.begin(), each.repetitions.end());
    }
  }
}

std::vector<side> sides_of(const std::vector<result>& results) {
  std::map<std::string, side> by_folder;
  for (result each : results) {
    for (experiment_case& one : each.experiment.cases) {
      for (repetition& run : one.repetitions) run.copies = 1 + each.duplicates.size();
    }
    each.duplicates = {};
    side& home =
        by_folder.try_emplace(environment_folder(each.environment), side{each.environment}).first->second;
    const auto [place, is_new] = home.experiments.try_emplace(each.experiment.name, each);
    const auto order = each.experiment.revision <=> place->second.experiment.revision;
    if (std::is_neq(order)) home.with_older_revisions.insert(each.experiment.name);
    if (std::is_gt(order)) place->second = each;
    if (!is_new && std::is_eq(order)) pool(place->second.experiment, each.experiment);
  }
  std::vector<side> sides;
  sides.reserve(by_folder.size());
  for (auto& [folder, each] : by_folder) sides.push_back(std::move(each));
  std::ranges::stable_sort(sides, {}, [](const side& each) {
    return std::tie(each.environment.gpu, each.environment.driver.parts);
  });
  return sides;
}

// The same environment; else that GPU's nearest earlier driver; else its first later one.
const side* partner_of(const side& later, const std::vector<side>& candidates) {
  const side* best = nullptr;
  for (const side& each : candidates) {
    if (environment_folder(each.environment) == environment_folder(later.environment)) return &each;
    if (each.environment.gpu != later.environment.gpu) continue;
    if (best == nullptr || each.environment.driver <= later.environment.driver) best = &each;
  }
  return best;
}

}  // namespace

std::vector<series> pair_up(const std::vector<result>& before, const std::vector<result>& after) {
  std::vector<side> first = sides_of(before);
  std::vector<side> second = sides_of(after);
  if (first.size() == 1 && second.size() == 1) return {{std::move(first.front()), std::move(second.front())}};
  std::vector<series> pairs;
  std::set<const side*> used;
  for (const side& each : second) {
    const side* partner = partner_of(each, first);
    used.insert(partner);
    // Against an empty side, all that it holds counts as new.
    pairs.push_back({partner != nullptr ? *partner : side{each.environment}, each});
  }
  for (const side& each : first) {
    if (!used.contains(&each)) pairs.push_back({each});
  }
  return pairs;
}

std::vector<series> order_by_driver(const std::vector<result>& results) {
  std::vector<series> all;
  for (side& each : sides_of(results)) {
    if (all.empty() || all.back().back().environment.gpu != each.environment.gpu) all.emplace_back();
    all.back().push_back(std::move(each));
  }
  return all;
}

}  // namespace cumemlab
