// Whether a difference is for the better or for the worse.

#include <algorithm>
#include <cmath>

#include "compare/compare.hpp"

namespace cumemlab {
namespace {

// How the least and the greatest value moved, which are the same unless a side is unsteady. Each word must
// have a rank.
std::pair<double, double> movement_of(const difference& found, const ranking& words = {}) {
  const auto ends = [&](const std::vector<value>& values) {
    std::vector<double> all;
    for (const value& each : representative_values(values, found.unit)) {
      const auto* word = std::get_if<std::string>(&each);
      all.push_back(word != nullptr ? static_cast<double>(words.rank_of(*word).value_or(0))
                                    : number_or_zero(each));
    }
    return std::ranges::minmax(all);
  };
  const auto before = ends(found.old_values);
  const auto after = ends(found.new_values);
  return {after.min - before.min, after.max - before.max};
}

std::vector<std::string> unranked_words(const difference& found, const ranking& words) {
  std::set<std::string> lacking;
  for (const std::vector<value>* values : {&found.old_values, &found.new_values}) {
    for (const value& each : *values) {
      const auto* word = std::get_if<std::string>(&each);
      if (word != nullptr && !words.rank_of(*word)) lacking.insert(*word);
    }
  }
  return {lacking.begin(), lacking.end()};
}

bool has_both_values(const difference& found) {
  return !found.old_values.empty() && !found.new_values.empty();
}

preference preference_for(const std::string& reading, unit unit, const experiment_case& each,
                          const expectations& about) {
  // A control's answer is known, so another one is no improvement.
  if (each.control && (unit == unit::outcome || each.function == meter_control_function))
    return preference::same;
  for (const auto& [pattern, wanted] : about.better) {
    if (names_reading(pattern, reading)) return wanted;
  }
  return unit == unit::count || unit == unit::ratio ? preference::neither : preference::less;
}

void assign_direction(difference& found, const experiment_case& each, const expectations& about) {
  const preference wanted = preference_for(found.reading, found.unit, each, about);
  if (wanted == preference::neither || wanted == preference::same) {
    found.direction = wanted == preference::same ? direction::worse : direction::neutral;
    return;
  }
  const ranking& words = ranking_for(about.ranks, each.name, found.reading);
  if (const std::vector<std::string> lacking = unranked_words(found, words); !lacking.empty()) {
    found.direction = direction::unranked;
    found.detail = fmt::format(R"(add {} to the "ranks" of {} in {}.json)", joined(lacking, " and "),
                               base_name(found.reading), found.experiment);
    return;
  }
  const auto [least, greatest] = movement_of(found, words);
  const double sign = wanted == preference::more ? -1 : 1;
  found.direction = sign * least > 0 || sign * greatest > 0   ? direction::worse
                    : sign * least < 0 || sign * greatest < 0 ? direction::better
                                                              : direction::neutral;
}

}  // namespace

direction direction_from(const value& expected, const samples& observed, const experiment_case& each,
                         const expectations& about) {
  difference found{.reading = observed.name,
                   .unit = observed.unit,
                   .old_values = {expected},
                   .new_values = {median(observed.values)}};
  assign_direction(found, each, about);
  return found.direction;
}

double size_of_change(const difference& found) {
  if (!has_both_values(found) || found.unit == unit::outcome) return 0;
  const auto [least, greatest] = movement_of(found);
  return std::max(std::abs(least), std::abs(greatest));
}

// A cheaper handle gives less back when it is destroyed, and a pool that no longer refuses a request grows.
// Neither is a harm, so a secondary reading that goes against the rest of its case is neutral.
void assign_directions(std::vector<difference>& differences, const expectations_by_name& corpus) {
  std::map<std::tuple<std::string, std::string, const side*>, std::pair<direction, bool>> decided;
  const auto is_secondary = [&](const difference& found) {
    return matches_any(expectations_for(corpus, found.experiment).secondary, base_name(found.reading));
  };
  for (difference& found : differences) {
    if (!has_both_values(found) || found.is_of_workload()) continue;
    const experiment_case& each =
        *find_case(found.after->experiments.at(found.experiment).experiment, found.case_id);
    assign_direction(found, each, expectations_for(corpus, found.experiment));
    if (is_secondary(found)) continue;
    auto& [worst, outcome_changed] = decided[{found.experiment, found.case_id, found.after}];
    worst = std::max(worst, found.direction);
    outcome_changed = outcome_changed || found.unit == unit::outcome;
  }
  for (difference& found : differences) {
    const auto [worst, outcome_changed] = decided[{found.experiment, found.case_id, found.after}];
    const bool is_decided = worst == direction::better || worst == direction::worse;
    found.follows = has_both_values(found)
                        ? is_secondary(found) && is_decided && found.direction != direction::unranked
                        : outcome_changed;
    if (found.follows && found.direction != worst) found.direction = direction::neutral;
  }
}

}  // namespace cumemlab
