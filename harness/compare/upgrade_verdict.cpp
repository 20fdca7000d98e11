#include "compare/upgrade_verdict.hpp"

#include <algorithm>

#include "compare/compare_output.hpp"

namespace cumemlab {
namespace {

// Worse before better; then an outcome before a size, and a size before a count or a time.
auto weight_of(const difference* found) {
  return std::tuple{found->direction, found->unit == unit::outcome, found->unit == unit::bytes,
                    size_of_change(*found)};
}

bool is_worth_a_report(const difference* found) {
  return found->direction == direction::worse &&
         (found->unit != unit::bytes || size_of_change(*found) > meter_step_bytes);
}

std::string bug_command_for(const difference& harm) {
  const result& before = harm.before->experiments.at(harm.experiment);
  const result& after = harm.after->experiments.at(harm.experiment);
  // Without the driver's folder, bug still writes the report.
  const bool has_driver = fs::is_directory(fs::path("drivers") / after.environment.driver.text);
  // Where runs are pooled, these are the first of each side's.
  return fmt::format("cumemlab bug {} {} {} --change --case {} -o bug-{}-{}{}", harm.experiment,
                     shell_word(before.path.string()), shell_word(after.path.string()),
                     shell_word(harm.case_id), harm.experiment, after.environment.driver.text,
                     has_driver ? driver_argument(after.environment) : "");
}

driver_finding described(std::vector<const difference*> group) {
  std::ranges::stable_sort(group, std::greater{}, weight_of);
  const difference& lead = *group.front();
  const result& before = lead.before->experiments.at(lead.experiment);
  const result& after = lead.after->experiments.at(lead.experiment);

  driver_finding found{&lead, group.size(), after.experiment.title,
                       fmt::format("{}: {} → {}", lead.words(), to_string(lead.old_values, lead.unit),
                                   to_string(lead.new_values, lead.unit))};
  if (const std::string seed = seed_of_walk(lead.reading); !seed.empty()) {
    found.replay_command = "cumemlab replay --seed " + seed;
    // One machine has only one of two installed drivers; there the model stands for the other.
    if (before.environment.user_mode_only || after.environment.user_mode_only) {
      for (const environment& each : {before.environment, after.environment})
        found.replay_command += each.user_mode_only ? driver_argument(each) : " --driver installed";
    }
  }
  if (const auto harm = std::ranges::find_if(group, is_worth_a_report); harm != group.end())
    found.bug_command = bug_command_for(**harm);
  return found;
}

std::vector<driver_finding> findings_of(const comparison& compared) {
  std::vector<driver_finding> findings;
  for (const series_comparison& each : compared.compared) {
    std::map<std::pair<std::string, const side*>, std::vector<const difference*>> groups;
    for (const difference& found : each.differences) {
      if (!found.reading.empty() && !found.is_of_workload())
        groups[{found.experiment, found.after}].push_back(&found);
    }
    for (const auto& [key, group] : groups) findings.push_back(described(group));
  }
  std::ranges::stable_sort(findings, std::greater{},
                           [](const driver_finding& each) { return weight_of(each.lead); });
  return findings;
}

// "2 findings are worse and 3 better; the largest harm is +4 MiB in device_heap".
std::string tally(const std::vector<driver_finding>& findings) {
  if (findings.empty()) return "no reading differs";
  const auto count = [&](direction which) {
    return std::ranges::count(findings, which,
                              [](const driver_finding& each) { return each.lead->direction; });
  };
  const auto worse = static_cast<std::size_t>(count(direction::worse));
  const auto better = static_cast<std::size_t>(count(direction::better));
  if (worse == 0)
    return (count(direction::unranked) == 0 ? "nothing is worse" : "nothing is known to be worse") +
           (better == 0
                ? ""
                : fmt::format(", and {} {} better", counted(better, "finding"), better == 1 ? "is" : "are"));
  const difference& lead = *findings.front().lead;
  const bool has_several_steps = std::ranges::any_of(
      findings, [&](const driver_finding& each) { return each.lead->after != lead.after; });
  return fmt::format("{} {} worse{}; the largest harm is {} in {}{}", counted(worse, "finding"),
                     worse == 1 ? "is" : "are", better == 0 ? "" : fmt::format(" and {} better", better),
                     harm_text(lead), lead.experiment,
                     has_several_steps ? ", with " + lead.after->environment.driver.text : "");
}

std::vector<std::string> unmeasured_in(const comparison& compared) {
  std::vector<std::string> lines = compared.absent;
  std::map<std::string, std::map<std::string, std::vector<std::string>>> by_cause;
  for (const series_comparison& each : compared.compared) {
    for (const difference& found : each.differences) {
      if (found.reading.empty() && !found.optional)
        by_cause[found.detail][found.experiment].push_back(found.case_id);
    }
  }
  for (const auto& [cause, experiments] : by_cause) {
    std::vector<std::string> names;
    for (const auto& [name, cases] : experiments)
      names.push_back(
          fmt::format("{} ({})", name, cases.size() > 2 ? counted(cases.size(), "case") : joined(cases)));
    lines.push_back(fmt::format("{}, {}", some_of(names), cause));
  }
  std::ranges::move(describe_gaps(compared.gaps), std::back_inserter(lines));
  std::set<std::string> behind;
  for (const dissent& each : compared.dissents) {
    if (each.reading.empty()) behind.insert(each.run);
  }
  if (!behind.empty())
    lines.push_back(some_of({behind.begin(), behind.end()}) + ": cases that other runs completed");
  if (compared.has_failures && by_cause.empty())
    lines.emplace_back("Some cases failed or were inconclusive; see cumemlab check");
  return lines;
}

std::vector<std::string> limits_of(const comparison& compared, const std::vector<const series*>& all) {
  std::set<std::string> lines;
  for (const gap& each : compared.gaps) {
    if (each.excused) lines.insert(each.cause);
  }
  for (const series* sides : all) {
    for (const side& each : *sides) {
      if (each.environment.user_mode_only)
        lines.insert("the new driver's kernel module (that takes a full install)");
      for (const auto& [name, result] : each.experiments) {
        if (std::ranges::any_of(result.experiment.cases, [](const experiment_case& one) {
              return one.opt_in && one.repetitions.empty();
            }))
          lines.insert("the cases that fill the card (those take run --opt-in)");
      }
    }
  }
  return {lines.begin(), lines.end()};
}

bool has_experiments(const std::vector<const series*>& all) {
  return std::ranges::any_of(all, [](const series* sides) {
    return std::ranges::any_of(sides->back().experiments,
                               [](const auto& each) { return !each.second.experiment.workload; });
  });
}

std::string span_of(const std::vector<const series*>& all) {
  if (all.size() > 1) return "in " + counted(all.size(), "comparison") + " of environments";
  const environment& first = all.front()->front().environment;
  const environment& last = all.front()->back().environment;
  if (first.gpu != last.gpu)
    return fmt::format("from {} to {}", environment_label(first), environment_label(last));
  const std::size_t steps = all.front()->size() - 1;
  return fmt::format("from driver {} to {}{} on {}", first.driver.text, last.driver.text,
                     steps > 1 ? fmt::format(" in {} steps", steps) : "", first.gpu);
}

const difference* obstacle_in(const comparison& compared) {
  const gate& asked = compared.gate;
  const gate limit{true, asked.tolerance.value_or(asked.only_worse ? 0 : small_harm_bytes)};
  const difference* worst = nullptr;
  for (const series_comparison& each : compared.compared) {
    for (const difference& found : each.differences) {
      if (!found.reading.empty() && fails(found, limit) &&
          (worst == nullptr || weight_of(&found) > weight_of(worst)))
        worst = &found;
    }
  }
  return worst;
}

// Empty if the tally has named it, as the largest harm.
std::string obstacle_clause(const upgrade_verdict& verdict) {
  if (verdict.obstacle == nullptr || verdict.obstacle->is_of_workload()) return "";
  const difference& found = *verdict.obstacle;
  if (found.kind == difference_kind::only_before)
    return fmt::format("; {} of {} is no longer measured", found.reading, found.experiment);
  if (found.direction == direction::unranked)
    return fmt::format("; nobody has ranked {} in {}", harm_text(found), found.experiment);
  return &found == verdict.findings.front().lead
             ? ""
             : fmt::format("; the reason to wait is {} in {}", harm_text(found), found.experiment);
}

std::string rule_of(const gate& chosen) {
  return fmt::format(
      "It allows no {}{}.", chosen.only_worse ? "change for the worse" : "difference",
      chosen.tolerance ? fmt::format(", except up to {} in a size", format_size(*chosen.tolerance)) : "");
}

std::string options_of(const gate& chosen) {
  std::string size = format_size(chosen.tolerance.value_or(0));
  std::erase(size, ' ');
  return "--fail-on worse --tolerate " + size;
}

}  // namespace

upgrade_verdict verdict_on(const comparison& compared, const expectations_by_name& corpus) {
  std::vector<const series*> all;
  bool is_upgrade = true;
  std::size_t readings = 0;
  for (const series_comparison& each : compared.compared) {
    const series& sides = *each.sides;
    if (sides.size() < 2) continue;
    all.push_back(&sides);
    readings += readings_compared(each);
    is_upgrade = is_upgrade && sides.front().environment.gpu == sides.back().environment.gpu &&
                 sides.front().environment.driver < sides.back().environment.driver;
  }
  upgrade_verdict verdict{.workloads = workload_verdicts(compared, corpus),
                          .findings = findings_of(compared),
                          .unmeasured = unmeasured_in(compared),
                          .limits = limits_of(compared, all)};
  if (all.empty()) return verdict;
  for (const series* sides : all) {
    for (std::size_t i = 1; sides->size() > 2 && i < sides->size(); ++i) {
      const std::vector<series> pair{{sides->front(), (*sides)[i]}};
      if (!has_experiments({&pair.front()})) continue;
      verdict.by_driver.push_back(fmt::format("{} against {}{}: {}", driver_label((*sides)[i].environment),
                                              driver_label(sides->front().environment),
                                              all.size() > 1 ? " on " + sides->front().environment.gpu : "",
                                              tally(findings_of(compare(pair, corpus)))));
    }
  }

  verdict.obstacle = obstacle_in(compared);
  const difference* obstacle = verdict.obstacle;
  const bool complete =
      verdict.unmeasured.size() == (compared.gate.strict ? 0 : compared.absent.size()) && readings > 0;
  const direction for_workloads =
      verdict.workloads.empty() ? direction::neutral : verdict.workloads.front().direction;
  const bool any_worse =
      (!verdict.findings.empty() && verdict.findings.front().lead->direction == direction::worse) ||
      for_workloads == direction::worse;
  const bool settled = complete && !peers_differ(compared);
  verdict.advises_against = obstacle != nullptr || !settled;
  const std::string advice =
      !is_upgrade ? (obstacle != nullptr                                           ? "Worse"
                     : settled && for_workloads == direction::worse                ? "Worse, at a small cost"
                     : settled && for_workloads == direction::better && !any_worse ? "Better"
                     : settled                                                     ? "No harm to speak of"
                                                                                   : "No verdict yet")
      : obstacle != nullptr
          ? fmt::format("Do not upgrade to {} yet", obstacle->after->environment.driver.text)
      : !settled  ? "No verdict yet"
      : any_worse ? "Upgrade, at a small cost"
                  : "Upgrade";
  const std::string found =
      (readings == 0 ? "nothing could be compared" : tally(verdict.findings)) + obstacle_clause(verdict);
  std::string reasons = span_of(all) + ", " + found;
  if (!verdict.workloads.empty()) {
    const workload_verdict& lead = verdict.workloads.front();
    const bool is_alike =
        environment_label(lead.before->environment) == environment_label(lead.after->environment);
    reasons = lead.sentence + (is_alike ? "" : ", " + span_of(all));
    if (has_experiments(all)) verdict.of_experiments = found + ".";
  }
  verdict.sentence = fmt::format("{}: {}{}{}.", advice, reasons,
                                 complete && !settled ? ", and runs in the same environment differ" : "",
                                 complete || readings == 0 ? "" : ", and not everything was measured");
  return verdict;
}

std::string gate_sentence(const comparison& compared, const upgrade_verdict& verdict) {
  const gate& chosen = compared.gate;
  const exit_code code = exit_code_for(compared);
  comparison lenient = compared;
  lenient.gate = {true, chosen.tolerance.value_or(small_harm_bytes), chosen.strict};
  if (code == exit_unchanged) {
    return verdict.advises_against ? only_what_was_measured
                                   : "Exit code 0: the gate passes. " + rule_of(chosen);
  }
  if (!verdict.advises_against) {
    return fmt::format("{} For a gate that follows it: {}", only_a_difference, options_of(lenient.gate));
  }
  const std::string fails = fmt::format("Exit code {}: the gate fails. ", static_cast<int>(code));
  if (code == exit_not_measured || (verdict.obstacle == nullptr && !peers_differ(compared)))
    return fails + "Not everything was measured.";
  if (verdict.obstacle == nullptr) return fails + "Runs in the same environment differ.";
  if (verdict.obstacle->direction == direction::unranked)
    return fails + "A change that nobody has ranked may be for the worse.";
  if (verdict.obstacle->kind == difference_kind::only_before)
    return fails + "A reading is no longer measured.";
  return fails + rule_of(chosen) +
         (exit_code_for(lenient) == exit_unchanged ? " To let small costs pass: " + options_of(lenient.gate)
                                                   : "");
}

}  // namespace cumemlab
