// Rules that are well formed, and check nothing.

#include <algorithm>
#include <charconv>
#include <set>

#include "check/judge.hpp"

namespace cumemlab {
namespace {

bool can_take(const parameter_description& parameter, const std::string& text) {
  if (!parameter.choices.empty()) return std::ranges::count(parameter.choices, text) > 0;
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::to_string(number) == text && number >= parameter.minimum && number <= parameter.maximum;
}

// Why no `run --set` gives a case this id; empty if one does.
std::string fault_in_case(const experiment& described, const std::string& id) {
  const std::string name = base_name(id);
  if (name == id) return "";
  const experiment_case* named = find_named(described.cases, name);
  if (named == nullptr)
    return name.find('*') == std::string::npos ? "" : "a case with parameters takes no wildcard";
  if (named->control) return "--set leaves a control's parameters alone";
  experiment_case meant{name};
  for (const std::string& pair : split(id.substr(name.size() + 1, id.size() - name.size() - 2), ',')) {
    const std::string key(trimmed(pair.substr(0, pair.find('='))));
    const std::string text(trimmed(pair.substr(pair.find('=') + 1)));
    const parameter_description* parameter = find_named(described.parameters, key);
    if (parameter == nullptr)
      return fmt::format("unknown parameter \"{}\"; {}", key,
                         suggestion(key, names_in(described.parameters)));
    if (!can_take(*parameter, text)) return fmt::format("{} cannot be \"{}\"", key, text);
    const bool is_default = !named->overrides.contains(key) && named->parameters.contains(key) &&
                            named->parameters.at(key) == text;
    if (!is_default) meant.overrides[key] = text;
  }
  return case_id(meant) == id ? "" : fmt::format("that case is called {}", case_id(meant));
}

std::string fault_in_drivers(const driver_range& drivers, const std::vector<const result*>& results) {
  constexpr int oldest_supported = 525;
  for (const auto& end : {drivers.from, drivers.below}) {
    if (end && end->parts[0] > 0 && end->parts[0] < 100)
      return "it names a CUDA version; give a driver's, such as \">=580\"";
  }
  const bool is_met = std::ranges::any_of(
      results, [&](const result* each) { return drivers.contains(each->environment.driver); });
  if (is_met || !drivers.below || *drivers.below > parse_driver_version(std::to_string(oldest_supported)))
    return "";
  return fmt::format("cumemlab needs driver {} or later", oldest_supported);
}

}  // namespace

std::vector<std::string> unreachable_rules(const expectations& expected,
                                           const std::vector<const result*>& results) {
  std::set<std::string> warnings;
  // Any one result may be from before the experiment gained a parameter.
  const experiment& described = (*std::ranges::max_element(results, {}, [](const result* each) {
                                  return each->experiment.parameters.size();
                                }))->experiment;
  const auto check_cases = [&](const std::string& place, const std::vector<std::string>& ids) {
    for (const std::string& id : ids) {
      if (const std::string fault = fault_in_case(described, id); !fault.empty())
        warnings.insert(fmt::format("{}: the case {} can never be run: {}", place, id, fault));
    }
  };
  const auto check_drivers = [&](const std::string& place, const driver_range& drivers) {
    if (const std::string fault = fault_in_drivers(drivers, results); !fault.empty())
      warnings.insert(fmt::format("{}: the drivers {} are a mistake: {}", place, to_string(drivers), fault));
  };
  for (const behaviour& rule : expected.behaviours) {
    check_cases(rule.condition.place, rule.condition.cases);
    check_drivers(rule.condition.place, rule.drivers);
  }
  for (const claim& each : expected.claims) {
    for (const condition& test : each.tests) check_cases(test.place, test.cases);
  }
  for (const auto& [id, name, each] : figures_in(expected.figures)) {
    const std::string place = each.place.substr(0, each.place.rfind(".values."));
    check_cases(place, {id});
    check_drivers(place, each.terms.drivers);
  }
  return {warnings.begin(), warnings.end()};
}

}  // namespace cumemlab
