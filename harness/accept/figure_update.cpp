#include <algorithm>

#include "accept/accept.hpp"

namespace cumemlab {
namespace {

void add_recorded(figure_terms& terms, const recorded_driver& driver) {
  if (std::ranges::find(terms.recorded_on, driver) != terms.recorded_on.end()) return;
  terms.recorded_on.push_back(driver);
  std::ranges::stable_sort(terms.recorded_on, {}, &recorded_driver::version);
}

figure limited_to(figure whole, const driver_range& drivers) {
  whole.terms.drivers = drivers;
  std::erase_if(whole.terms.recorded_on,
                [&](const recorded_driver& each) { return !drivers.contains(each.version); });
  return whole;
}

bool says(const figure& known, const figure& observed) {
  return known.holds_for(observed.value.value) &&
         known.terms.overrides_behaviour == observed.terms.overrides_behaviour;
}

// Keeps what people wrote on `model`: its scope, tolerance and reason.
figure successor_of(figure model, const figure& observed, const driver_range& drivers) {
  if (!says(model, observed)) model.value = observed.value;
  model.terms.overrides_behaviour = observed.terms.overrides_behaviour;
  model.terms.drivers = drivers;
  model.terms.recorded_on = observed.terms.recorded_on;
  return model;
}

// The old value stays before the driver, and returns at the next driver that was recorded with it.
void split(const figure& old, const figure& observed, const driver_version& driver,
           std::vector<figure>& into) {
  const driver_range& whole = old.terms.drivers;
  const auto next = std::ranges::upper_bound(old.terms.recorded_on, driver, {}, &recorded_driver::version);
  const bool returns = next != old.terms.recorded_on.end();
  if (!whole.from || *whole.from < driver) into.push_back(limited_to(old, {whole.from, driver}));
  into.push_back(successor_of(old, observed, {driver, returns ? next->version : whole.below}));
  if (returns) into.push_back(limited_to(old, {next->version, whole.below}));
}

figure fill_gap(const std::vector<figure>& figures, const environment& environment, const figure& observed) {
  const figure* model = nullptr;
  driver_range gap{environment.driver, std::nullopt};
  for (const figure& each : figures) {
    const std::optional<driver_version>& start = each.terms.drivers.from;
    if (!each.terms.scope.covers(environment)) continue;
    if (start && *start > environment.driver && (!gap.below || *start < *gap.below)) gap.below = start;
    if (model == nullptr || start == gap.below) model = &each;
  }
  return successor_of(model != nullptr ? *model : observed, observed, gap);
}

bool join(figure& earlier, const figure& later) {
  figure_terms both = later.terms;
  both.drivers = earlier.terms.drivers;
  both.recorded_on = earlier.terms.recorded_on;
  const bool touch = earlier.terms.drivers.below && earlier.terms.drivers.below == later.terms.drivers.from;
  if (!touch || earlier.value != later.value || both != earlier.terms) return false;
  earlier.terms.drivers.below = later.terms.drivers.below;
  for (const recorded_driver& each : later.terms.recorded_on) add_recorded(earlier.terms, each);
  return true;
}

void join_neighbours(std::vector<figure>& figures) {
  std::ranges::stable_sort(figures, {}, [](const figure& each) { return each.terms.drivers.from; });
  std::vector<figure> kept;
  for (const figure& later : figures) {
    if (std::ranges::none_of(kept, [&](figure& earlier) { return join(earlier, later); }))
      kept.push_back(later);
  }
  figures = std::move(kept);
}

}  // namespace

void update_figures(std::vector<figure>& figures, const environment& environment, const figure& observed) {
  std::vector<figure> updated;
  bool covered = false;
  bool reshaped = false;
  for (figure each : figures) {
    const bool applies =
        each.terms.scope.covers(environment) && each.terms.drivers.contains(environment.driver);
    covered = covered || applies;
    if (applies && !says(each, observed)) {
      // The same libcuda over another kernel module gave the old value, and that recording keeps it.
      const recorded_driver other_mode{environment.driver, !environment.user_mode_only};
      if (!each.terms.scope.user_mode_only && std::ranges::count(each.terms.recorded_on, other_mode) > 0) {
        updated.emplace_back(each).terms.scope.user_mode_only = other_mode.user_mode_only;
        each.terms.scope.user_mode_only = environment.user_mode_only;
      }
      split(each, observed, environment.driver, updated);
      reshaped = true;
      continue;
    }
    updated.push_back(each);
    if (applies) add_recorded(updated.back().terms, observed.terms.recorded_on.front());
  }
  if (!covered) updated.push_back(fill_gap(figures, environment, observed));
  if (reshaped || !covered) join_neighbours(updated);
  figures = std::move(updated);
}

}  // namespace cumemlab
