#include "run/plan.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "corpus/catalog.hpp"
#include "corpus/workload.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

std::vector<std::string> chosen_experiments(const installation& installed, const selection& wanted) {
  std::vector<std::string> known = listed_experiments(installed);
  if (known.empty()) {
    throw measurement_error(
        fmt::format("there are no experiments in {}; was this cumemlab built without CUDA?",
                    installed.experiments().string()));
  }
  std::vector<std::string> chosen;
  for (const std::string& name : wanted.experiments) {
    if (std::ranges::find(known, name) == known.end()) {
      throw input_error(fmt::format("unknown experiment \"{}\"; {}", name, suggestion(name, known)));
    }
    if (std::ranges::find(chosen, name) == chosen.end()) chosen.push_back(name);
  }
  std::erase_if(known, [&](const std::string& name) { return is_of_framework(installed, name); });
  return chosen.empty() ? known : chosen;
}

std::string checked_value(const parameter_description& parameter, const std::string& text) {
  const auto refuse = [&](const std::string& cause) {
    return input_error(fmt::format("--set {}={}: {}", parameter.name, text, cause));
  };
  if (!parameter.choices.empty()) {
    const auto found = std::ranges::find(parameter.choices, lowercase(text), lowercase);
    if (found == parameter.choices.end()) throw refuse(suggestion(text, parameter.choices));
    return *found;
  }
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < parameter.minimum ||
      number > parameter.maximum) {
    throw refuse(fmt::format("expected a whole number from {} to {}", parameter.minimum, parameter.maximum));
  }
  return std::to_string(number);
}

// A control keeps its parameters: with others, its answer would no longer be known.
void assign(std::vector<planned_experiment>& plan, const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string::npos)
    throw input_error(fmt::format("--set {}: expected NAME=VALUE", assignment));
  const std::string name(trimmed(assignment.substr(0, equals)));
  std::set<std::string> known;
  for (planned_experiment& planned : plan) {
    for (const parameter_description& each : planned.experiment.parameters) known.insert(each.name);
    const parameter_description* parameter = find_named(planned.experiment.parameters, name);
    if (parameter == nullptr) continue;
    const std::string text = checked_value(*parameter, std::string(trimmed(assignment.substr(equals + 1))));
    for (const std::size_t place : planned.chosen) {
      experiment_case& each = planned.experiment.cases[place];
      if (!each.control && each.parameters[name] != text) each.parameters[name] = each.overrides[name] = text;
    }
  }
  if (!known.contains(name)) {
    throw input_error(
        fmt::format("--set {}: unknown parameter; {}", name, suggestion(name, {known.begin(), known.end()})));
  }
}

run_plan plan_experiments(const installation& installed, const selection& wanted) {
  std::vector<planned_experiment> plan;
  settings skipped;
  std::vector<std::string> all_cases;
  for (const std::string& name : chosen_experiments(installed, wanted)) {
    planned_experiment planned;
    try {
      planned.experiment = describe_to_run(installed, name);
    } catch (const missing_library& error) {
      skipped[name] = error.what();
      continue;
    }
    bool any_wanted = false;
    for (std::size_t place = 0; place < planned.experiment.cases.size(); ++place) {
      const experiment_case& each = planned.experiment.cases[place];
      all_cases.push_back(each.name);
      // A wildcard does not opt in: only the flag does, or the case's own name.
      const bool named = std::ranges::find(wanted.cases, each.name) != wanted.cases.end();
      const bool matched = wanted.cases.empty() || matches_any(wanted.cases, each.name);
      const bool is_wanted = named || (matched && (!each.opt_in || wanted.opt_in));
      any_wanted = any_wanted || is_wanted;
      if (is_wanted || each.control) planned.chosen.push_back(place);
    }
    if (any_wanted) plan.push_back(std::move(planned));
  }
  if (plan.empty() && !skipped.empty()) throw measurement_error(skipped.begin()->second);
  for (const std::string& pattern : wanted.cases) {
    if (std::ranges::none_of(all_cases, [&](const std::string& name) { return matches(pattern, name); })) {
      throw input_error(fmt::format("--case {}: unknown case; {}", pattern, suggestion(pattern, all_cases)));
    }
  }
  if (plan.empty()) throw input_error("those cases fill the card; add --opt-in, or name them in full");
  for (const std::string& assignment : wanted.assignments) assign(plan, assignment);
  return {plan, skipped};
}

bool can_run(const std::string& program) {
  const auto is_program = [](const fs::path& file) {
    return access(file.c_str(), X_OK) == 0 && !fs::is_directory(file);
  };
  if (program.find('/') != std::string::npos) return is_program(program);
  return std::ranges::any_of(
      split(environment_variable("PATH").value_or("/bin:/usr/bin"), ':'),
      [&](const std::string& folder) { return is_program(fs::path(folder) / program); });
}

experiment plan_workload(const installation& installed, const workload_request& request) {
  constexpr const char* example = "as in `cumemlab run --name finetune -- python finetune.py`";
  if (request.name.empty()) throw input_error(fmt::format("a program needs --name, {}", example));
  if (request.command.empty())
    throw input_error(fmt::format("--name needs a program after two dashes, {}", example));
  experiment described = workload::described(request.name);
  if (known_experiments(installed).contains(lowercase(request.name)))
    throw input_error(fmt::format("--name {}: that is an experiment's name; choose another", request.name));
  if (!can_run(request.command.front()))
    throw input_error(fmt::format("cannot run {}: there is no such program, or it is not executable",
                                  request.command.front()));
  return described;
}

}  // namespace

run_plan plan_run(const installation& installed, const selection& wanted) {
  if (wanted.workload.name.empty() && wanted.workload.command.empty())
    return plan_experiments(installed, wanted);
  const planned_experiment own{plan_workload(installed, wanted.workload), {0}, wanted.workload};
  if (wanted.experiments.empty() && (!wanted.cases.empty() || !wanted.assignments.empty() || wanted.opt_in))
    throw input_error("--case, --set and --opt-in are for experiments, and none is named beside the program");
  run_plan plan = wanted.experiments.empty() ? run_plan{} : plan_experiments(installed, wanted);
  plan.experiments.push_back(own);
  return plan;
}

}  // namespace cumemlab
