#pragma once

#include <functional>

#include "run/plan.hpp"
#include "run/target.hpp"

namespace cumemlab {

struct suite_options {
  fs::path output;
  int repetitions = 1;
  bool resume = false;
  bool overwrite = false;
};

struct suite_callbacks {
  // Before each process: how many of the planned ones are done, of how many, and what starts now.
  std::function<void(std::size_t, std::size_t, const std::string&)> starting;
  // The ids of the cases that changed. They run again, to tell a steady change from a flaky one.
  std::function<std::vector<std::string>(const result&)> changed_cases;
  std::function<void(const result&, bool resumed)> finished;
};

// Runs the plan on each target, saving each experiment as it ends. A clash with files that are already
// there is an input_error, thrown before anything runs.
std::vector<result> run_suite(const installation& installed, const std::vector<target>& targets,
                              const run_plan& plan, const suite_options& options,
                              const suite_callbacks& callbacks);

// As in 2026-12-25T09:30:00Z.
std::string utc_now();

}  // namespace cumemlab
