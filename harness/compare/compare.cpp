#include "compare/compare.hpp"

#include <algorithm>

namespace cumemlab {
namespace {

void warn_of_other_differences(const side& before, const side& after, std::vector<std::string>& warnings) {
  const std::vector<fact> first = facts_of(before.environment);
  const std::vector<fact> second = facts_of(after.environment);
  // The module is part of a fully installed driver, but a separate thing under a user-mode one.
  const bool module_apart = before.environment.user_mode_only || after.environment.user_mode_only;
  const std::string pair =
      fmt::format("{} and {}", driver_label(before.environment), driver_label(after.environment));
  for (std::size_t i = 0; i < first.size(); ++i) {
    const bool counts =
        first[i].group != fact_group::driver || (module_apart && first[i].name == "kernel module");
    if (counts && first[i].text != second[i].text) {
      warnings.push_back(fmt::format("{} also differ in {}: {} against {}", pair, first[i].name,
                                     first[i].text, second[i].text));
    }
  }
  for (const auto& [name, earlier] : before.experiments) {
    const auto later = after.experiments.find(name);
    if (later == after.experiments.end() || earlier.experiment.workload ||
        later->second.environment.libraries == earlier.environment.libraries)
      continue;
    warnings.push_back(fmt::format("{} also differ in the library of {}: {} against {}", pair, name,
                                   libraries_label(earlier.environment),
                                   libraries_label(later->second.environment)));
  }
}

std::optional<difference_kind> compare_values(const samples& before, const samples& after) {
  if (is_timing(before.unit)) {
    if (std::min(before.values.size(), after.values.size()) < samples_for_a_time) return std::nullopt;
    const double first = number_or_zero(median(before.values));
    const double second = number_or_zero(median(after.values));
    const bool far_apart =
        first != second && std::max(first, second) >= ratio_for_a_time * std::min(first, second);
    return far_apart ? std::optional(difference_kind::changed) : std::nullopt;
  }
  const std::set<value> first(before.values.begin(), before.values.end());
  const std::set<value> second(after.values.begin(), after.values.end());
  if (first == second) return std::nullopt;
  return first.size() == 1 && second.size() == 1 ? difference_kind::changed : difference_kind::unsteady;
}

void compare_readings(const difference& about, const experiment_case& before, const experiment_case& after,
                      series_comparison& into) {
  const std::vector<samples> first = samples_of(before);
  const std::vector<samples> second = samples_of(after);
  const auto add = [&](difference_kind kind, const samples& named) -> difference& {
    difference& added = into.differences.emplace_back(about);
    added.kind = kind;
    added.reading = named.name;
    added.unit = named.unit;
    return added;
  };
  for (const samples& old_one : first) {
    const samples* new_one = find_named(second, old_one.name);
    if (new_one != nullptr) ++into.readings_compared[about.experiment];
    const auto kind = new_one != nullptr ? compare_values(old_one, *new_one) : difference_kind::only_before;
    if (!kind) continue;
    difference& added = add(*kind, old_one);
    added.old_values = old_one.values;
    if (new_one != nullptr) added.new_values = new_one->values;
  }
  for (const samples& new_one : second) {
    if (find_named(first, new_one.name) == nullptr)
      add(difference_kind::only_after, new_one).new_values = new_one.values;
  }
}

const experiment_case* case_on(const side& where, const std::string& experiment, const std::string& id) {
  const auto found = where.experiments.find(experiment);
  return found == where.experiments.end() ? nullptr : find_case(found->second.experiment, id);
}

// A side that lacks the case is reported and stepped over, so the sides around it are still compared.
void compare_case(const series& sides, const std::string& experiment, const experiment_case& named,
                  bool is_optional, series_comparison& into) {
  const std::string id = case_id(named);
  const auto status_on = [&](const side& where) {
    const experiment_case* each = case_on(where, experiment, id);
    return each != nullptr ? status_of(*each)
                           : std::pair{run_status::skipped, std::string("not in the results")};
  };
  const auto first_measured = std::ranges::find(sides, run_status::completed,
                                                [&](const side& each) { return status_on(each).first; });
  const side* previous = nullptr;
  for (const side& current : sides) {
    const auto [status, reason] = status_on(current);
    difference found{.experiment = experiment, .case_id = id, .before = previous, .after = &current};
    if (status == run_status::completed) {
      const int revision = current.experiments.at(experiment).experiment.revision;
      const int earlier =
          previous == nullptr ? revision : previous->experiments.at(experiment).experiment.revision;
      if (earlier != revision) {
        found.kind = difference_kind::not_comparable;
        found.detail =
            fmt::format("revision {} on {} and revision {} on {}; measure both with one cumemlab", earlier,
                        driver_label(previous->environment), revision, driver_label(current.environment));
        into.differences.push_back(found);
      } else if (previous != nullptr) {
        (found.is_of_workload() ? compare_workload : compare_readings)(
            found, *case_on(*previous, experiment, id), *case_on(current, experiment, id), into);
      }
      previous = &current;
      continue;
    }
    if (status == run_status::skipped && first_measured == sides.end()) continue;
    found.detail = fmt::format("on {}: {}", driver_label(current.environment), reason);
    found.kind = previous != nullptr ? difference_kind::only_before : difference_kind::only_after;
    if (status != run_status::skipped) found.kind = difference_kind::not_comparable;
    if (previous == nullptr) {
      found.before = &current;
      found.after = first_measured != sides.end() ? &*first_measured : &sides.back();
    }
    // A workload that ran before and after a driver in between has its verdict.
    const bool is_bridged = found.is_of_workload() && previous != nullptr &&
                            status_on(sides.back()).first == run_status::completed;
    found.optional = (is_optional || is_bridged) && status == run_status::skipped;
    into.differences.push_back(found);
  }
}

series_comparison compare_series(const series& sides) {
  series_comparison compared{&sides};
  if (sides.size() < 2) return compared;
  std::set<std::pair<std::string, std::string>> done;
  for (const side& each : sides) {
    for (const auto& [name, result] : each.experiments) {
      compared.readings_compared.emplace(name, 0);
      for (const experiment_case& named : result.experiment.cases) {
        if (done.emplace(name, case_id(named)).second)
          compare_case(sides, name, named, named.opt_in || is_of_framework(result), compared);
      }
    }
  }
  std::ranges::stable_sort(compared.differences, {}, &difference::experiment);
  return compared;
}

}  // namespace

comparison compare(const std::vector<series>& all, const expectations_by_name& corpus) {
  comparison result;
  for (const series& sides : all) {
    for (std::size_t i = 1; i < sides.size(); ++i)
      warn_of_other_differences(sides[i - 1], sides[i], result.warnings);
    for (const side& each : sides) {
      for (const std::string& name : each.with_older_revisions) {
        result.warnings.push_back(
            fmt::format("{} has several revisions of {}, and only the newest is compared",
                        environment_label(each.environment), name));
      }
    }
    std::set<std::string> doubted;
    for (const difference& each : result.compared.emplace_back(compare_series(sides)).differences) {
      const experiment_case* named = case_on(*each.after, each.experiment, each.case_id);
      if (each.reading.empty() || named == nullptr || !named->control ||
          !doubted.insert(each.experiment).second)
        continue;
      result.warnings.push_back(
          fmt::format("the control {} of {} differs, so its instrument may have failed; see cumemlab check",
                      each.case_id, each.experiment));
    }
    assign_directions(result.compared.back().differences, corpus);
  }
  return result;
}

void comparison::add(const peer_review& peers) {
  dissents.insert(dissents.end(), peers.dissents.begin(), peers.dissents.end());
  gaps.insert(gaps.end(), peers.gaps.begin(), peers.gaps.end());
}

bool fails(const difference& found, const gate& gate) {
  if (found.is_minor) return false;
  if (found.reading.empty()) return !found.optional;
  if (found.kind == difference_kind::only_before) return !gate.only_worse || !found.follows;
  const bool on_both = found.kind != difference_kind::only_after;
  if (on_both && found.unit == unit::bytes && gate.tolerance &&
      size_of_change(found) <= static_cast<double>(*gate.tolerance))
    return false;
  return !gate.only_worse || found.direction >= direction::unranked;
}

std::size_t readings_compared(const series_comparison& compared) {
  std::size_t total = 0;
  for (const auto& [name, count] : compared.readings_compared) total += count;
  return total;
}

std::size_t readings_compared(const comparison& compared) {
  std::size_t total = compared.readings_among_peers;
  for (const series_comparison& each : compared.compared) total += readings_compared(each);
  return total;
}

bool peers_differ(const comparison& compared) {
  return compared.readings_among_peers > 0 && !compared.dissents.empty();
}

exit_code exit_code_for(const comparison& compared) {
  if (compared.has_failures || exit_code_for(compared.dissents) == exit_not_measured)
    return exit_not_measured;
  if (compared.gate.strict && !describe_gaps(compared.gaps).empty()) return exit_not_measured;
  bool differs = peers_differ(compared) || (compared.gate.strict && !compared.absent.empty());
  for (const series_comparison& each : compared.compared) {
    for (const difference& found : each.differences) {
      if (found.kind == difference_kind::not_comparable) return exit_not_measured;
      differs = differs || fails(found, compared.gate);
    }
  }
  if (differs) return exit_changed;
  return readings_compared(compared) > 0 ? exit_unchanged : exit_not_measured;
}

}  // namespace cumemlab
