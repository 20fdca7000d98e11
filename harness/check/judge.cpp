#include "check/judge.hpp"

#include <algorithm>
#include <set>

#include "corpus/workload.hpp"

namespace cumemlab {
namespace {

struct context {
  const cumemlab::result& result;
  const expectations& expected;
  bool other_revision;
  std::set<std::string> notes;
};

const std::vector<figure>& figures_for(const expectations& expected, const std::string& id,
                                       const std::string& reading) {
  static const std::vector<figure> none;
  const auto readings = expected.figures.find(id);
  if (readings == expected.figures.end()) return none;
  const auto found = readings->second.find(reading);
  return found == readings->second.end() ? none : found->second;
}

void expect_behaviour(finding& found, const behaviour& rule) {
  found.rule = rule.condition;
  found.detail = rule.says;
  found.about_behaviour = true;
  found.documented = rule.documented;
}

void expect_figure(finding& found, const figure_match& match) {
  const figure_terms& terms = match.figure->terms;
  found.rule = match.figure->as_condition(found.observed.unit);
  found.reference = match.reference;
  found.detail = match.reference    ? "recorded on driver " + found.judged_against()
                 : terms.is_ceiling ? "its ceiling"
                                    : "for drivers " + to_string(terms.drivers);
  if (!terms.reason.empty()) found.detail += "; " + terms.reason;
  found.about_behaviour = found.overrides_behaviour = terms.overrides_behaviour;
}

// A program's repetitions may disagree, so each is held to the bounds. It is always expected to end well.
void allow_for_workload(finding& found, const std::vector<const behaviour*>& rules) {
  const samples& seen = found.observed;
  if (found.verdict != verdict::unrecorded) return;
  if (!rules.empty()) {
    found.verdict = verdict::ok;
    expect_behaviour(found, *rules.front());
  } else if (seen.name == workload::outcome) {
    found.verdict = std::ranges::all_of(seen.values, workload::ended_well) ? verdict::ok : verdict::changed;
    found.rule.equals = stated_value{workload::succeeded};
    found.detail = "a workload must succeed, or run until it is stopped";
    found.about_behaviour = true;
  } else if (workload::decides(seen.name)) {
    found.detail = "it has no ceiling on this GPU; accept --expected DIR records one";
  } else {
    found.verdict = verdict::ok;
    found.detail = "a detail, which only says where the peak lies";
  }
}

finding judge_reading(context& in, const experiment_case& each, samples observed) {
  const environment& environment = in.result.environment;
  finding found{case_id(each), std::move(observed)};
  const samples& seen = found.observed;
  const std::vector<value> values = representative_values(seen.values, seen.unit);
  const auto all_satisfy = [&](const auto& rule) {
    return std::ranges::all_of(values, [&](const value& one) { return rule.holds_for(one); });
  };

  const std::vector<figure>& figures = figures_for(in.expected, found.case_id, seen.name);
  const figure_match match = find_figure(figures, environment);
  if (match.reference) in.notes.insert(reference_note(*match.reference, environment));
  std::vector<const behaviour*> rules;
  if (match.figure == nullptr || !match.figure->terms.overrides_behaviour) {
    rules = behaviours_for(in.expected, environment, found.case_id, seen.name);
  }
  const auto broken =
      std::ranges::find_if(rules, [&](const behaviour* rule) { return !all_satisfy(rule->condition); });
  const auto exact =
      std::ranges::find_if(rules, [](const behaviour* rule) { return rule->condition.equals.has_value(); });
  // A behaviour that gives this driver's exact value is better evidence than another driver's figure.
  const bool borrowed = match.reference && match.reference->version != environment.driver;
  const bool use_figure = match.figure != nullptr && (exact == rules.end() || !borrowed);
  const bool figure_holds = use_figure && all_satisfy(*match.figure);

  if (use_figure) expect_figure(found, match);
  if (broken != rules.end()) {
    expect_behaviour(found, **broken);
    found.verdict = verdict::changed;
  } else if (use_figure && !figure_holds) {
    found.verdict = verdict::changed;
  } else if (exact != rules.end()) {
    expect_behaviour(found, **exact);
  } else if (is_timing(seen.unit) && (seen.unit == unit::seconds || !in.other_revision)) {
    found.detail = "a time is judged only as a ratio within one run";
    if (!rules.empty()) expect_behaviour(found, *rules.front());
  } else if (!use_figure) {
    found.verdict = verdict::unrecorded;
    found.detail = in.other_revision ? "nothing is expected of this reading in this revision"
                                     : why_unrecorded(figures, environment);
  }

  if (in.result.experiment.workload) {
    allow_for_workload(found, rules);
    return found;
  }
  const bool sometimes_missing = seen.values.size() != each.repetitions.size();
  if (sometimes_missing || (values.size() > 1 && (!figure_holds || found.verdict == verdict::changed))) {
    found.verdict = verdict::inconclusive;
    found.detail = sometimes_missing ? "only some repetitions gave this reading" : "the repetitions disagree";
  } else if (each.control && found.verdict == verdict::changed && found.about_behaviour) {
    found.verdict = verdict::inconclusive;
    found.detail = "this control failed: " + found.detail;
  }
  return found;
}

// The readings that the case gave on its nearest recorded driver, and those that its rules name.
std::set<std::string> required_readings(const context& in, const std::string& id) {
  const environment& environment = in.result.environment;
  std::map<std::string, figure_match> matches;
  std::optional<recorded_driver> nearest;
  if (in.expected.figures.contains(id)) {
    for (const auto& [name, figures] : in.expected.figures.at(id)) {
      const figure_match match = matches[name] = find_figure(figures, environment);
      if (match.reference && (!nearest || is_nearer(*match.reference, *nearest, environment.driver)))
        nearest = match.reference;
    }
  }
  std::set<std::string> required;
  bool overridden = false;
  for (const auto& [name, match] : matches) {
    if (match.figure == nullptr) continue;
    overridden = overridden || match.figure->terms.overrides_behaviour;
    if (!match.reference || match.reference->version == nearest->version) required.insert(name);
  }
  for (const behaviour& rule : in.expected.behaviours) {
    if (overridden || !rule.applies_to(environment) || !rule.condition.covers_case(id)) continue;
    required.insert(rule.condition.readings.begin(), rule.condition.readings.end());
  }
  return required;
}

// An experiment can gain a case or a reading within a revision, and be recorded again on one GPU alone. A
// result that does not declare it is at fault only if its own GPU has given it, or every recorded GPU has.
bool came_later(const context& in, const std::string& id, const std::string& pattern) {
  std::set<std::string> recorded;
  std::set<std::string> gave_it;
  for (const auto& [case_name, name, each] : figures_in(in.expected.figures)) {
    recorded.insert(each.terms.scope.gpu);
    if (case_name == id && matches(pattern, name)) gave_it.insert(each.terms.scope.gpu);
  }
  return gave_it != recorded && !gave_it.contains(in.result.environment.gpu);
}

// A reading can depend on an outcome, as a block's place does on its allocation. Once a behaviour of the
// case has changed, the loss of such a reading is part of that change and not a fault of the run.
void add_missing_readings(context& in, const std::string& id, std::vector<finding>& findings) {
  if (std::ranges::any_of(findings, [](const finding& each) {
        return each.verdict == verdict::changed && each.about_behaviour;
      }))
    return;
  const std::size_t present = findings.size();
  for (const std::string& pattern : required_readings(in, id)) {
    const auto fits = [&](const finding& each) { return matches(pattern, each.observed.name); };
    if (std::any_of(findings.begin(), findings.begin() + static_cast<std::ptrdiff_t>(present), fits))
      continue;
    const reading_description* declared = find_named(in.result.experiment.readings, base_name(pattern));
    const bool too_new = declared == nullptr && came_later(in, id, pattern);
    findings.push_back(
        {id,
         {pattern, declared != nullptr ? declared->unit : unit::outcome},
         too_new ? verdict::skipped : verdict::error,
         {},
         too_new ? "this version of the experiment had no such reading" : "an expected reading is missing"});
  }
}

std::vector<finding> judge_case(context& in, const experiment_case& each) {
  std::vector<finding> findings;
  std::vector<samples> readings = samples_of(each);
  const auto [status, reason] = status_of(each);
  if (status == run_status::completed && !readings.empty()) {
    for (samples& observed : readings) findings.push_back(judge_reading(in, each, std::move(observed)));
    add_missing_readings(in, case_id(each), findings);
    return findings;
  }
  const verdict whole = status == run_status::skipped        ? verdict::skipped
                        : status == run_status::inconclusive ? verdict::inconclusive
                                                             : verdict::error;
  if (readings.empty()) readings.emplace_back();
  for (samples& observed : readings) {
    findings.push_back({.case_id = case_id(each),
                        .observed = std::move(observed),
                        .verdict = whole,
                        .detail = status == run_status::completed ? "the case recorded nothing" : reason,
                        .whole_case = true});
  }
  return findings;
}

void add_missing_cases(context& in, std::vector<finding>& findings) {
  std::set<std::string> names;
  for (const behaviour& rule : in.expected.behaviours)
    names.insert(rule.condition.cases.begin(), rule.condition.cases.end());
  for (const auto& [id, readings] : in.expected.figures) names.insert(id);
  for (const std::string& name : names) {
    if (name.find_first_of("*[") != std::string::npos ||
        find_named(in.result.experiment.cases, name) != nullptr)
      continue;
    const bool too_new = came_later(in, name, "*");
    findings.push_back({.case_id = name,
                        .verdict = too_new ? verdict::skipped : verdict::error,
                        .detail = too_new ? "this version of the experiment had no such case"
                                          : "an expected case is missing",
                        .whole_case = true});
  }
}

}  // namespace

std::vector<const behaviour*> behaviours_for(const expectations& expected, const environment& environment,
                                             const std::string& case_id, const std::string& reading) {
  std::vector<const behaviour*> rules;
  for (const behaviour& rule : expected.behaviours) {
    if (rule.applies_to(environment) && rule.condition.covers(case_id, reading)) rules.push_back(&rule);
  }
  return rules;
}

judgement judge(const result& result, const expectations& expected) {
  const int revision = result.experiment.revision;
  const bool other_revision = revision != expected.revision && !expected.path.empty();
  const expectations figures_alone{.figures = expected.other_revisions.contains(revision)
                                                  ? expected.other_revisions.at(revision)
                                                  : figure_table{}};
  context in{result, other_revision ? figures_alone : expected, other_revision};
  if (other_revision) {
    in.notes.insert(
        fmt::format("{} was recorded at revision {}, so what is expected of revision {} does not apply",
                    result.experiment.name, revision, expected.revision));
  }
  const auto not_run = std::ranges::count_if(result.experiment.cases, [](const experiment_case& each) {
    return each.repetitions.empty() && !each.opt_in;
  });
  if (not_run > 0)
    in.notes.insert(
        fmt::format("{} was run without {} of its default cases", result.experiment.name, not_run));
  judgement judged{.result = &result, .expectations = &expected, .other_revision = other_revision};
  std::string failed_control;
  for (const experiment_case& each : result.experiment.cases) {
    const std::vector<finding> findings =
        each.repetitions.empty() ? std::vector<finding>{} : judge_case(in, each);
    const bool sound = !findings.empty() && std::ranges::all_of(findings, is_conclusive, &finding::verdict);
    if (each.control && !sound && failed_control.empty()) failed_control = each.name;
    judged.findings.insert(judged.findings.end(), findings.begin(), findings.end());
  }
  for (finding& each : judged.findings) {
    if (failed_control.empty() || !is_conclusive(each.verdict)) continue;
    each.verdict = verdict::inconclusive;
    each.detail = fmt::format("the control {} did not pass", failed_control);
    each.whole_case = true;
  }
  add_missing_cases(in, judged.findings);
  judged.claims = test_claims(expected.claims, other_revision ? std::vector<finding>{} : judged.findings);
  in.notes.erase("");
  judged.notes.assign(in.notes.begin(), in.notes.end());
  return judged;
}

}  // namespace cumemlab
