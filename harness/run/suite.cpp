#include "run/suite.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <list>
#include <set>
#include <span>
#include <utility>

#include "accounting/frameworks.hpp"
#include "check/judge.hpp"
#include "corpus/result_file.hpp"
#include "corpus/source_files.hpp"
#include "run/measurement.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

constexpr std::size_t repetitions_of_a_change = 3;

struct job {
  const cumemlab::target* target;
  const planned_experiment* planned;
  cumemlab::result result;
  bool resumed = false;
  bool is_outdated = false;  // Its file is one that an interrupted --overwrite had yet to replace.
};

void refuse_other_environment(const result& saved, const result& now) {
  std::vector<std::string> differences;
  const std::vector<fact> before = facts_of(saved.environment);
  const std::vector<fact> after = facts_of(now.environment);
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].text != after[i].text) {
      differences.push_back(
          fmt::format("{} was {} and is {}", before[i].name, before[i].text, after[i].text));
    }
  }
  if (saved.path == now.path && saved.experiment.revision != now.experiment.revision) {
    differences.push_back(
        fmt::format("its revision was {} and is {}", saved.experiment.revision, now.experiment.revision));
  }
  if (saved.path == now.path && !now.experiment.workload &&
      saved.environment.libraries != now.environment.libraries) {
    differences.push_back(fmt::format("it used {} and would use {}", libraries_label(saved.environment),
                                      libraries_label(now.environment)));
  }
  if (differences.empty()) return;
  throw input_error(fmt::format("cannot resume, because {} comes from another environment: {}",
                                saved.path.string(), joined(differences, "; ")));
}

// A workload inherits its variables, so they are not in its environment's facts.
void refuse_other_settings(const result& saved, const target& on) {
  settings then = saved.experiment.cases.at(0).variables;
  for (const std::string& name : explain::all_memory_variables()) {
    const auto now = on.program_variables.find(name);
    if (now != on.program_variables.end() && then[name] != without_private_names(now->second))
      throw input_error(
          fmt::format("cannot resume, because {} was run with another {}", saved.path.string(), name));
  }
}

void take_saved_results(std::vector<job>& jobs, const suite_options& options) {
  for (result& saved : results_in_folder(options.output)) {
    const auto same_folder = [&](const job& each) {
      return each.result.path.parent_path() == saved.path.parent_path();
    };
    const auto same_file =
        std::ranges::find(jobs, saved.path, [](const job& each) { return each.result.path; });
    if (same_file == jobs.end()) {
      if (std::ranges::none_of(jobs, same_folder)) refuse_other_environment(saved, jobs.front().result);
      continue;
    }
    same_file->is_outdated = load_plan(saved.path.parent_path()).skipped.contains(saved.experiment.name);
    if (same_file->is_outdated) continue;
    refuse_other_environment(saved, same_file->result);
    if (saved.experiment.workload) refuse_other_settings(saved, *same_file->target);
    for (const std::size_t place : same_file->planned->chosen) {
      const std::string id = case_id(same_file->result.experiment.cases[place]);
      const experiment_case* kept = find_case(saved.experiment, id);
      if (kept == nullptr || std::cmp_less(kept->repetitions.size(), options.repetitions)) {
        throw input_error(
            fmt::format("cannot resume, because {} was run with other options: it lacks {} of {}",
                        saved.path.string(), counted(options.repetitions, "repetition"), id));
      }
    }
    same_file->result = std::move(saved);
    same_file->resumed = true;
  }
}

std::vector<job> prepare_jobs(const installation& installed, const std::vector<target>& targets,
                              const std::vector<planned_experiment>& plan, const suite_options& options) {
  std::vector<job> jobs;
  std::set<fs::path> folders;
  for (const target& each : targets) {
    const fs::path folder = options.output / environment_folder(each.environment);
    if (!folders.insert(folder).second) {
      throw input_error(fmt::format("driver {} is given twice", each.environment.driver.text));
    }
    for (const planned_experiment& planned : plan) {
      result blank{folder / (planned.experiment.name + ".json"), "", each.environment, planned.experiment};
      if (!planned.experiment.workload)
        blank.environment.source_hash = source_hash(installed.sources(), planned.experiment.name);
      blank.environment.libraries = planned.experiment.libraries;
      jobs.push_back({&each, &planned, std::move(blank)});
    }
  }
  if (options.resume) take_saved_results(jobs, options);
  return jobs;
}

// Takes the folders, which a run on another GPU of the same kind would share, and records what is to be
// measured.
std::list<folder_lock> claim_folders(const std::vector<job>& jobs, const settings& skipped,
                                     const suite_options& options) {
  std::list<folder_lock> locks;
  std::map<fs::path, recorded_plan> plans;
  for (const job& each : jobs) {
    const fs::path folder = each.result.path.parent_path();
    const std::string mark = short_hash(each.target->uuid).substr(12);
    if (!plans.contains(folder)) {
      prepare_folder(folder);
      locks.emplace_back(folder, folder_lock::if_taken::refuse);
      plans[folder] = load_plan(folder);
    }
    recorded_plan& plan = plans[folder];
    if (const std::string earlier = std::exchange(plan.gpu_mark, mark);
        options.resume && !earlier.empty() && earlier != mark)
      throw input_error(
          fmt::format("cannot resume, because {} was measured on another GPU; give each GPU its own -o",
                      folder.string()));
    if (!each.resumed && !each.is_outdated && !options.overwrite && fs::exists(each.result.path)) {
      throw input_error(fmt::format(
          "{} exists; choose another folder with -o, keep it with --resume, or replace it with --overwrite",
          each.result.path.string()));
    }
    const experiment& planned = each.planned->experiment;
    std::vector<std::string>& ids = plan.cases[planned.name] = {};
    for (const std::size_t place : each.planned->chosen) ids.push_back(case_id(planned.cases[place]));
    if (!fs::exists(each.result.path)) plan.skipped.erase(planned.name);
    for (const auto& [name, reason] : skipped) {
      if (!fs::exists(folder / (name + ".json"))) plan.skipped[name] = reason;
    }
  }
  for (const auto& [folder, plan] : plans) save_plan(folder, plan);
  return locks;
}

// Once a run has saved one result, those that it has yet to replace would pass for its own.
void mark_outdated(const job& saved, std::span<const job> to_come) {
  std::map<fs::path, recorded_plan> plans;
  std::map<fs::path, settings> as_loaded;
  const auto skipped_beside = [&](const job& each) -> settings& {
    const fs::path folder = each.result.path.parent_path();
    if (!plans.contains(folder)) as_loaded[folder] = (plans[folder] = load_plan(folder)).skipped;
    return plans[folder].skipped;
  };
  skipped_beside(saved).erase(saved.result.experiment.name);
  for (const job& each : to_come) {
    const std::string& name = each.result.experiment.name;
    if (!each.resumed && fs::exists(each.result.path))
      skipped_beside(each)[name] = name + " is from an earlier run: --overwrite stopped before it";
  }
  for (const auto& [folder, plan] : plans) {
    if (plan.skipped != as_loaded[folder]) save_plan(folder, plan);
  }
}

// The cases that changed run again, to tell a steady change from a flaky one.
void repeat_changed_cases(measurement& gpu, result& measured, const expectations& expected) {
  std::set<std::string> changed;
  for (const finding& found : judge(measured, expected).findings) {
    if (found.verdict == verdict::changed) changed.insert(found.case_id);
  }
  bool repeated = false;
  for (experiment_case& each : measured.experiment.cases) {
    if (!changed.contains(case_id(each))) continue;
    for (; each.repetitions.size() < repetitions_of_a_change; repeated = true)
      gpu.run_undisturbed(measured.experiment, each);
  }
  if (repeated) save_result(measured);
}

void tell_verdict(const job& done, const expectations& expected) {
  const result& each = done.result;
  double seconds = 0;
  for (const experiment_case& one : each.experiment.cases) {
    for (const repetition& run : one.repetitions) seconds += run.seconds;
  }
  tell(fmt::format("{} on {}: {} ({})", each.experiment.name, driver_label(each.environment),
                   to_string(count_verdicts(judge(each, expected)).worst()),
                   done.resumed ? "already recorded" : fmt::format("{:.1f} s", seconds)));
}

}  // namespace

std::string utc_now() { return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr))); }

std::vector<result> run_suite(const installation& installed, const std::vector<target>& targets,
                              const run_plan& plan, const suite_options& options,
                              const expectations_by_name& expected) {
  std::vector<job> jobs = prepare_jobs(installed, targets, plan.experiments, options);
  const std::list<folder_lock> locks = claim_folders(jobs, plan.skipped, options);
  std::size_t done = 0;
  std::size_t total = 0;
  for (const job& each : jobs) total += each.resumed ? 0 : each.planned->chosen.size() * options.repetitions;

  const auto starting = [&](const experiment& measured, const experiment_case& next) {
    std::size_t added = 0;
    for (const experiment_case& each : measured.cases)
      added += std::min<std::size_t>(each.repetitions.size(), options.repetitions);
    show_progress(done + added, total, measured.name + " " + case_id(next));
  };

  std::vector<result> results;
  std::optional<measurement> gpu;
  for (job& each : jobs) {
    experiment& measured = each.result.experiment;
    if (measured.workload) {
      gpu.reset();
    } else if (each.planned == &plan.experiments.front()) {
      gpu.emplace(installed, *each.target, starting);
    }
    if (!each.resumed) each.result.recorded_at = utc_now();
    if (!each.resumed && measured.workload) {
      measure_workload(installed, *each.target, each.planned->workload, options.repetitions, each.result);
    } else if (!each.resumed) {
      gpu->run_planned(measured, each.planned->chosen, options.repetitions);
      // Saved before it is judged, so that a mistake in expected/ cannot cost the measurement.
      save_result(each.result);
    }
    if (!each.resumed) mark_outdated(each, {&each + 1, jobs.data() + jobs.size()});
    const expectations& about = expectations_for(expected, measured.name);
    // A resumed result too, since its run may have been killed just here.
    // A user's command never runs more often than was asked.
    if (!measured.workload) repeat_changed_cases(*gpu, each.result, about);
    if (!each.resumed) done += each.planned->chosen.size() * options.repetitions;
    tell_verdict(each, about);
    results.push_back(std::move(each.result));
  }
  return results;
}

}  // namespace cumemlab
