// The command line that every experiment shares. docs/formats.md describes what --describe and --json print.

#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>

#include "probe/child.hpp"
#include "probe/experiment.hpp"
#include "probe/loaded_driver.hpp"

namespace probe {
namespace {

using json = nlohmann::ordered_json;
using settings = std::map<std::string, std::string>;

constexpr int exit_bad_usage = 2;
constexpr int exit_not_measured = 3;
constexpr int exit_no_gpu = 77;

settings parameters_of(const experiment& experiment, const case_description& chosen, settings overrides) {
  overrides.insert(chosen.parameters.begin(), chosen.parameters.end());
  for (const auto& parameter : experiment.parameters)
    overrides.emplace(parameter.name, parameter.default_value);
  return overrides;
}

json describe(const experiment& experiment) {
  json description{{"name", experiment.name},   {"revision", experiment.revision},
                   {"title", experiment.title}, {"parameters", json::array()},
                   {"readings", json::array()}, {"cases", json::array()}};
  if (!experiment.libraries.empty()) description["libraries"] = experiment.libraries;
  for (const auto& parameter : experiment.parameters) {
    json entry{{"name", parameter.name}, {"meaning", parameter.meaning}};
    if (parameter.choices.empty()) {
      entry["minimum"] = parameter.minimum;
      entry["maximum"] = parameter.maximum;
    } else {
      entry["choices"] = parameter.choices;
    }
    description["parameters"].push_back(entry);
  }
  for (const auto& reading : experiment.readings) {
    description["readings"].push_back(
        {{"name", reading.name}, {"unit", unit_name(reading.unit)}, {"meaning", reading.meaning}});
  }
  for (const auto& each : experiment.cases) {
    description["cases"].push_back({{"name", each.name},
                                    {"function", each.function.name},
                                    {"control", each.is_control},
                                    {"opt_in", each.is_opt_in},
                                    {"parameters", parameters_of(experiment, each, {})},
                                    {"variables", each.variables}});
    if (!each.process_group.empty()) description["cases"].back()["process_group"] = each.process_group;
  }
  return description;
}

int check_driver(const state& state) {
  const loaded_driver driver = load_driver();
  state.note(driver.status == 0 ? "libcuda" : "error", driver.status == 0 ? driver.libcuda : driver.problem);
  if (driver.status == 0) return 0;
  const char* required = std::getenv("CUMEMLAB_REQUIRE_GPU");
  const bool may_skip = required == nullptr || std::string(required) != "1";
  return driver.no_gpu && may_skip ? exit_no_gpu : exit_not_measured;
}

int run_case(const experiment& experiment, const case_description& chosen, const settings& overrides,
             bool as_json, bool is_first) {
  // CUDA reads its variables when it initializes, which is still to come.
  for (const auto& [name, value] : chosen.variables) setenv(name.c_str(), value.c_str(), 1);
  std::map<std::string, reading_description> readings;
  for (const auto& reading : experiment.readings) readings.emplace(reading.name, reading);
  state state(parameters_of(experiment, chosen, overrides), readings, as_json);

  const auto check = [&] { return check_driver(state); };
  if (const int code = experiment.forks && is_first ? child().run(check) : check(); code != 0) return code;
  try {
    chosen.function.run(state);
  } catch (const case_skipped& reason) {
    state.note("skipped", reason.what());
    return 0;
  } catch (const std::exception& error) {
    state.note("error", error.what());
    return exit_not_measured;
  }
  if (as_json) state.note("completed", chosen.name);
  return state.in_doubt() ? exit_not_measured : 0;
}

// This process never initializes CUDA, so each child starts as clean as a new program.
int run_default_cases(const experiment& experiment, const settings& overrides) {
  std::cout << experiment.title << "\n";
  int worst = 0;
  for (const auto& each : experiment.cases) {
    if (each.is_opt_in) continue;
    std::cout << "\n" << each.name << (each.is_control ? " (control)" : "") << std::endl;
    const pid_t child = fork();
    if (child == 0)
      std::exit(run_case(experiment, each, each.is_control ? settings{} : overrides, false, true));
    int status = 0;
    const bool exited = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
    if (!exited) std::cout << "  (error: the case crashed)\n";
    worst = std::max(worst, exited ? WEXITSTATUS(status) : exit_not_measured);
    if (worst == exit_no_gpu) break;
  }
  return worst;
}

}  // namespace

int experiment::run(int argc, char** argv) const {
  CLI::App app(title + "\nWith no --case, runs every default case, each in a fresh process.", name);
  std::vector<std::string> case_names;
  for (const auto& each : cases) case_names.push_back(each.name);

  std::vector<std::string> chosen;
  bool as_json = false;
  bool wants_description = false;
  settings overrides;
  auto* case_option =
      app.add_option("--case", chosen, "Run this case alone; repeat for several in one process")
          ->check(CLI::IsMember(case_names));
  app.add_flag("--json", as_json, "Print one JSON object a line")->needs(case_option);
  app.add_flag("--describe", wants_description, "Print the parameters, readings and cases as JSON");
  for (const auto& parameter : parameters) {
    const std::string flag = "--" + parameter.name;
    std::string& value = overrides[parameter.name];
    if (parameter.choices.empty()) {
      const auto store = [&value](const long long& number) { value = std::to_string(number); };
      app.add_option_function<long long>(flag, store, parameter.meaning)
          ->check(CLI::Range(parameter.minimum, parameter.maximum));
    } else {
      app.add_option(flag, value, parameter.meaning)->check(CLI::IsMember(parameter.choices));
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_bad_usage;
  }
  std::erase_if(overrides, [](const auto& entry) { return entry.second.empty(); });

  if (wants_description) {
    std::cout << describe(*this).dump(2) << "\n";
    return 0;
  }
  if (chosen.empty()) return run_default_cases(*this, overrides);
  for (const std::string& each : chosen) {
    const int code = run_case(*this, *std::ranges::find(cases, each, &case_description::name), overrides,
                              as_json, &each == chosen.data());
    if (code != 0) return code;
  }
  return 0;
}

}  // namespace probe
