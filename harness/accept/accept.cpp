#include "accept/accept.hpp"

#include <algorithm>

#include "check/judge.hpp"
#include "corpus/workload.hpp"

namespace cumemlab {
namespace {

std::string where(const judgement& judged, const finding& found) {
  return fmt::format("{}: {}", judged.result->path.string(),
                     found.whole_case ? found.case_id : found.case_id + " " + found.observed.name);
}

figure as_figure(const result& result, const expectations& expected, const finding& found) {
  const environment& environment = result.environment;
  figure observed{.value = {median(found.observed.values), found.observed.unit == unit::bytes}};
  figure_scope& scope = observed.terms.scope;
  scope = {.gpu = environment.gpu,
           .mig = environment.mig,
           .mps = environment.mps,
           .variables = environment.variables};
  if (const auto* ratio = std::get_if<double>(&observed.value.value)) {
    observed.terms.tolerance = {*ratio / 2};
    observed.terms.reason = "a ratio of times varies from run to run";
  }
  for (const std::string& key : expected.figures_depend_on)
    scope.versions[key] = library_version(environment, key);
  observed.terms.recorded_on = {{environment.driver, environment.user_mode_only}};
  observed.terms.overrides_behaviour = std::ranges::any_of(
      behaviours_for(expected, environment, found.case_id, found.observed.name),
      [&](const behaviour* rule) { return !rule->condition.holds_for(observed.value.value); });
  return observed;
}

// Judges afresh, because the results before this one may have changed the expectations.
accepted_result accept_result(const result& result, expectations& expected) {
  accepted_result accepted{&result};
  for (const finding& found : judge(result, expected).findings) {
    if (!is_conclusive(found.verdict)) continue;
    if (is_timing(found.observed.unit) && found.verdict != verdict::changed) continue;
    std::vector<figure>& figures = expected.figures[found.case_id][found.observed.name];
    const std::vector<figure> before = figures;
    const bool had_figure = find_figure(figures, result.environment).figure != nullptr;
    update_figures(figures, result.environment, as_figure(result, expected, found));
    if (found.verdict == verdict::changed) {
      accepted.changed.push_back(found);
    } else if (figures != before) {
      ++(had_figure ? accepted.confirmed : accepted.added);
    }
  }
  return accepted;
}

// Only a run that ended well shows how much a program needs.
void accept_workloads(const std::vector<judgement>& judgements, const ceiling_terms& terms,
                      expectations_by_name& working, acceptance& plan) {
  std::map<std::tuple<std::string, std::string, bool>, std::vector<const result*>> groups;
  for (const judgement& judged : judgements) {
    const result& each = *judged.result;
    if (!each.experiment.workload || status_of(each.experiment.cases.at(0)).first != run_status::completed)
      continue;
    const std::vector<value> outcomes = samples_named(each.experiment.cases.at(0), workload::outcome).values;
    if (!outcomes.empty() && std::ranges::all_of(outcomes, workload::ended_well)) {
      groups[{each.experiment.name, each.environment.gpu, each.environment.mig}].push_back(&each);
    } else {
      plan.left_out.push_back(each.path.string() +
                              ": a run that failed or ran out of memory sets no ceiling");
    }
  }
  for (const auto& [key, results] : groups) {
    expectations& expected = working.at(std::get<0>(key));
    const std::vector<ceiling_change> changes = set_ceilings(expected, results, terms);
    plan.ceilings.insert(plan.ceilings.end(), changes.begin(), changes.end());
    if (!changes.empty()) plan.updated[expected.experiment] = expected;
  }
}

}  // namespace

std::set<std::string> adopt_revisions(expectations_by_name& expected, const std::vector<result>& results,
                                      const fs::path& folder) {
  std::set<std::string> raised;
  for (const result& each : results) {
    const std::string& name = each.experiment.name;
    expectations& file =
        expected.try_emplace(name, expectations{folder / (name + ".json"), name}).first->second;
    if (each.experiment.revision <= file.revision) continue;
    file.other_revisions[file.revision] = std::move(file.figures);
    file.revision = each.experiment.revision;
    file.figures = std::move(file.other_revisions[file.revision]);
    file.other_revisions.erase(file.revision);
    raised.insert(name);
  }
  return raised;
}

acceptance plan_acceptance(const std::vector<judgement>& judgements, const ceiling_terms& terms) {
  acceptance plan;
  expectations_by_name working;
  for (const judgement& judged : judgements) {
    std::set<std::string> cases;
    for (const finding& bad : judged.findings) {
      if (bad.verdict < verdict::inconclusive || (bad.whole_case && !cases.insert(bad.case_id).second))
        continue;
      plan.left_out.push_back(fmt::format("{}: {}: {}. Measure it again with: {}", where(judged, bad),
                                          to_string(bad.verdict), bad.detail,
                                          repeat_command(*judged.result, bad.case_id)));
    }
    working.emplace(judged.result->experiment.name, *judged.expectations);
  }
  if (count_verdicts(judgements).worst() == verdict::skipped)
    throw measurement_error("every case was skipped, so there is nothing to accept");

  accept_workloads(judgements, terms, working, plan);
  for (const judgement& judged : judgements) {
    if (judged.result->experiment.workload) continue;
    accepted_result accepted = accept_result(*judged.result, working.at(judged.result->experiment.name));
    plan.changes_behaviour =
        plan.changes_behaviour || std::ranges::any_of(accepted.changed, &finding::about_behaviour);
    if (accepted.added + accepted.confirmed + accepted.changed.size() > 0)
      plan.results.push_back(std::move(accepted));
  }
  for (const judgement& judged : judgements) {
    if (judged.result->experiment.workload) continue;
    const expectations& expected = working.at(judged.result->experiment.name);
    for (const finding& found : judge(*judged.result, expected).findings) {
      if (found.verdict != verdict::changed) continue;
      throw input_error(fmt::format(
          "{} is {}, but another of these results gives {} for the same GPU and driver; accept one of them",
          where(judged, found), to_string(found.observed.values, found.observed.unit), found.expected()));
    }
  }
  for (const accepted_result& each : plan.results) {
    const std::string& name = each.result->experiment.name;
    plan.updated.emplace(name, working.at(name));
  }
  return plan;
}

}  // namespace cumemlab
