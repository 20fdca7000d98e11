#include <algorithm>
#include <set>

#include "check/judge.hpp"

namespace cumemlab {
namespace {

struct vocabulary {
  std::vector<std::string> cases;
  std::map<std::string, unit> units;
  std::set<std::pair<std::string, std::string>> recorded;  // Case and reading, with its place in a sweep.
};

[[noreturn]] void refuse(const std::string& place, const std::string& cause) {
  throw input_error(fmt::format("{}: {}", place, cause));
}

void check_case(const vocabulary& known, const std::string& place, const std::string& pattern) {
  const std::string name = base_name(pattern);
  if (std::ranges::none_of(known.cases, [&](const std::string& each) { return matches(name, each); })) {
    refuse(place, fmt::format("unknown case \"{}\"; {}", pattern, suggestion(name, known.cases)));
  }
}

void check_kind(const std::string& place, const std::string& reading, unit unit, const stated_value& stated) {
  if (unit == unit::seconds) refuse(place, reading + " is a time, and times are judged only as ratios");
  const bool is_word = !as_number(stated.value);
  const bool is_fraction = std::holds_alternative<double>(stated.value);
  if (is_word != (unit == unit::outcome) || (stated.is_size && unit != unit::bytes) ||
      (is_fraction && unit != unit::ratio)) {
    refuse(place,
           fmt::format("{} does not fit {}, whose unit is {}", to_string(stated), reading, to_string(unit)));
  }
}

void check_reading(const vocabulary& known, const std::string& place, const std::string& pattern,
                   const std::optional<stated_value>& stated = {}) {
  std::vector<std::string> names;
  bool found = false;
  for (const auto& [name, unit] : known.units) {
    names.push_back(name);
    if (!matches(base_name(pattern), name)) continue;
    found = true;
    if (stated) check_kind(place, name, unit, *stated);
  }
  if (!found)
    refuse(place, fmt::format("unknown reading \"{}\"; {}", pattern, suggestion(base_name(pattern), names)));
}

void check_condition(const vocabulary& known, const condition& rule) {
  for (const std::string& pattern : rule.cases) check_case(known, rule.place, pattern);
  for (const std::string& pattern : rule.readings) {
    for (const auto& stated : {rule.equals, rule.at_least, rule.at_most}) {
      if (stated) check_reading(known, rule.place, pattern, *stated);
    }
  }
}

void check_ranking(const vocabulary& known, const std::string& place, const ranking& words) {
  for (const std::string& pattern : words.cases) check_case(known, place, pattern);
  for (const std::string& pattern : words.readings) {
    check_reading(known, place, pattern);
    const auto is_ranked = [&](const auto& reading) {
      return reading.second == unit::outcome && matches(base_name(pattern), reading.first);
    };
    if (std::ranges::none_of(known.units, is_ranked)) refuse(place, pattern + " is not an outcome");
  }
}

bool contradict(const condition& a, const condition& b) {
  if (a.equals) return !b.holds_for(a.equals->value);
  if (b.equals) return !a.holds_for(b.equals->value);
  const auto above = [](const condition& high, const condition& low) {
    return high.at_least && low.at_most && as_number(high.at_least->value) > as_number(low.at_most->value);
  };
  return above(a, b) || above(b, a);
}

void check_overlaps(const vocabulary& known, const std::vector<behaviour>& rules) {
  for (auto first = rules.begin(); first != rules.end(); ++first) {
    for (auto second = first + 1; second != rules.end(); ++second) {
      if (!first->drivers.overlaps(second->drivers) ||
          (first->mps && second->mps && first->mps != second->mps) ||
          !contradict(first->condition, second->condition))
        continue;
      for (const auto& [id, reading] : known.recorded) {
        if (!first->condition.covers(id, reading) || !second->condition.covers(id, reading)) continue;
        refuse(second->condition.place,
               fmt::format("{} for {} of {} overlaps with {} at {}", to_string(second->condition), reading,
                           id, to_string(first->condition), first->condition.place));
      }
    }
  }
}

void check_against_behaviours(const figure& each, const std::string& id, const std::string& reading,
                              const std::vector<behaviour>& rules) {
  const figure_terms& terms = each.terms;
  for (const behaviour& rule : rules) {
    if (terms.overrides_behaviour || rule.mps.value_or(terms.scope.mps) != terms.scope.mps ||
        !rule.condition.covers(id, reading) || rule.condition.holds_for(each.value.value))
      continue;
    const auto within = [&](const recorded_driver& driver) { return rule.drivers.contains(driver.version); };
    if (terms.recorded_on.empty() ? rule.drivers.overlaps(terms.drivers)
                                  : std::ranges::any_of(terms.recorded_on, within)) {
      refuse(each.place, fmt::format("{} overlaps with {} at {}", to_string(each.value),
                                     to_string(rule.condition), rule.condition.place));
    }
  }
}

// A behaviour with a misspelt sweep point fails as a missing reading; a claim would only go untested.
void check_sweep_points(const vocabulary& known, const condition& test) {
  for (const std::string& pattern : test.readings) {
    bool sweep_recorded = false;
    bool point_recorded = false;
    for (const auto& [id, reading] : known.recorded) {
      if (!test.covers_case(id) || base_name(reading) != base_name(pattern)) continue;
      sweep_recorded = true;
      point_recorded = point_recorded || matches(pattern, reading);
    }
    if (sweep_recorded && !point_recorded)
      refuse(test.place, fmt::format("the sweep has no point \"{}\"", pattern));
  }
}

vocabulary vocabulary_of(const std::vector<const experiment*>& versions) {
  vocabulary known;
  for (const experiment* version : versions) {
    for (const reading_description& reading : version->readings) known.units[reading.name] = reading.unit;
    for (const experiment_case& each : version->cases) {
      if (std::ranges::find(known.cases, each.name) == known.cases.end()) known.cases.push_back(each.name);
      for (const repetition& run : each.repetitions) {
        if (run.status != run_status::completed) continue;  // A sweep that died has not shown all its points.
        for (const reading& taken : run.readings) known.recorded.emplace(case_id(each), taken.name);
      }
    }
  }
  return known;
}

}  // namespace

void validate(const expectations& expected, const std::vector<const experiment*>& versions) {
  vocabulary known = vocabulary_of(versions);
  for (const auto& [id, name, each] : figures_in(expected.figures)) known.recorded.emplace(id, name);
  const std::string file = expected.path.string() + ": ";
  for (const key_reading& each : expected.costs) {
    check_case(known, file + "costs", each.case_name);
    check_reading(known, file + "costs", each.reading, stated_value{std::int64_t{0}, true});
  }
  for (const key_reading& each : expected.shows) {
    check_case(known, file + "shows", each.case_name);
    check_reading(known, file + "shows", each.reading);
  }
  for (const auto& [pattern, wanted] : expected.better) check_reading(known, file + "better", pattern);
  for (const std::string& pattern : expected.secondary) check_reading(known, file + "secondary", pattern);
  for (const ranking& each : expected.ranks) check_ranking(known, file + "ranks", each);
  for (const behaviour& rule : expected.behaviours) check_condition(known, rule.condition);
  check_overlaps(known, expected.behaviours);
  for (const claim& each : expected.claims) {
    const std::string place = file + "claim " + each.name;
    for (const condition& test : each.tests) {
      check_condition(known, test);
      check_sweep_points(known, test);
    }
    if (!each.control.empty()) check_case(known, place, each.control);
    if (each.workaround) check_case(known, place, each.workaround->case_name);
  }
  for (const reported_value& each : expected.reported) {
    check_case(known, file + "reported", each.case_name);
    check_reading(known, file + "reported", each.reading, each.value);
  }
  for (const auto& [id, name, each] : figures_in(expected.figures)) {
    if ((id + name).find('*') != std::string::npos) refuse(each.place, "an expected value takes no wildcard");
    check_case(known, each.place, id);
    check_against_behaviours(each, id, name, expected.behaviours);
    check_reading(known, each.place, name, each.value);
  }
}

}  // namespace cumemlab
