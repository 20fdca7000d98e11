#include "corpus/expectations.hpp"

#include <algorithm>
#include <cmath>

#include "corpus/result.hpp"

namespace cumemlab {

bool condition::covers_case(const std::string& case_id) const {
  // A case with overrides is another case, which a wildcard written for the defaults must not reach.
  if (case_id.find('[') != std::string::npos) return std::ranges::count(cases, case_id) > 0;
  return matches_any(cases, case_id);
}

bool condition::covers(const std::string& case_id, const std::string& reading) const {
  return matches_any(readings, reading) && covers_case(case_id);
}

bool condition::holds_for(const value& value) const {
  const std::optional<double> number = as_number(value);
  if (!number) return equals && equals->value == value;
  return (!equals || number == as_number(equals->value)) &&
         (!at_least || number >= as_number(at_least->value)) &&
         (!at_most || number <= as_number(at_most->value));
}

std::string to_string(const condition& condition) {
  std::vector<std::string> parts;
  if (condition.equals) parts.push_back(to_string(*condition.equals));
  if (condition.at_least) parts.push_back("at least " + to_string(*condition.at_least));
  if (condition.at_most) parts.push_back("at most " + to_string(*condition.at_most));
  return joined(parts, " and ");
}

bool figure_scope::covers(const environment& environment, bool is_ceiling) const {
  const auto is_used = [&](const auto& each) {
    return each.second == library_version(environment, each.first);
  };
  return gpu == environment.gpu && std::ranges::all_of(versions, is_used) && mig == environment.mig &&
         (is_ceiling || (mps == environment.mps && variables == environment.variables)) &&
         (!user_mode_only || user_mode_only == environment.user_mode_only);
}

bool figure_scope::overlaps(const figure_scope& other) const {
  const auto agrees = [&](const auto& each) {
    return !other.versions.contains(each.first) || other.versions.at(each.first) == each.second;
  };
  return gpu == other.gpu && std::ranges::all_of(versions, agrees) && mig == other.mig && mps == other.mps &&
         variables == other.variables &&
         (!user_mode_only || !other.user_mode_only || user_mode_only == other.user_mode_only);
}

std::string to_string(const recorded_driver& driver) {
  return driver_label({.driver = driver.version, .user_mode_only = driver.user_mode_only});
}

condition figure::as_condition(unit unit) const {
  const bool is_size = unit == unit::bytes;
  const std::optional<double> centre = as_number(value.value);
  const double margin = terms.margin();
  if (!centre || (margin == 0 && !terms.is_ceiling)) return {.equals = stated_value{value.value, is_size}};
  const auto bound = [&](double number) {
    return number == std::trunc(number) ? stated_value{static_cast<std::int64_t>(number), is_size}
                                        : stated_value{number};
  };
  if (terms.is_ceiling) return {.at_most = bound(*centre + margin)};
  return {.at_least = bound(*centre - margin), .at_most = bound(*centre + margin)};
}

std::vector<std::tuple<const std::string&, const std::string&, const figure&>> figures_in(
    const figure_table& table) {
  decltype(figures_in(table)) all;
  for (const auto& [id, readings] : table) {
    for (const auto& [name, figures] : readings) {
      for (const figure& each : figures) all.emplace_back(id, name, each);
    }
  }
  return all;
}

const expectations& expectations_for(const expectations_by_name& all, const std::string& experiment) {
  static const expectations none;
  const auto found = all.find(experiment);
  return found == all.end() ? none : found->second;
}

std::optional<std::size_t> ranking::rank_of(const std::string& word) const {
  for (std::size_t rank = 0; rank < best_first.size(); ++rank) {
    if (std::ranges::count(best_first[rank], word) > 0) return rank;
  }
  return std::nullopt;
}

bool names_reading(const std::string& pattern, const std::string& reading) {
  return matches(pattern, reading) || matches(pattern, base_name(reading));
}

const ranking& ranking_for(const std::vector<ranking>& all, const std::string& case_name,
                           const std::string& reading) {
  // These are part of what the older formats mean. A new word goes in its experiment's file.
  static const ranking implied{.best_first = {{"succeeded", "correct", "overlap"},
                                              {"serialized"},
                                              {"host_waited", "refused", "out_of_memory", "wrong"}}};
  for (const ranking& each : all) {
    if (!matches_any(each.cases, case_name)) continue;
    for (const std::string& pattern : each.readings) {
      if (names_reading(pattern, reading)) return each;
    }
  }
  return implied;
}

}  // namespace cumemlab
