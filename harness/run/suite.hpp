#pragma once

#include "corpus/expectations.hpp"
#include "run/plan.hpp"
#include "run/target.hpp"

namespace cumemlab {

struct suite_options {
  fs::path output;
  int repetitions = 1;
  bool resume = false;
  bool overwrite = false;
};

// Runs the plan on each target, saving each experiment as it ends. A clash with files that are already
// there is an input_error, thrown before anything runs.
std::vector<result> run_suite(const installation& installed, const std::vector<target>& targets,
                              const run_plan& plan, const suite_options& options,
                              const expectations_by_name& expected);

// As in 2026-12-25T09:30:00Z.
std::string utc_now();

}  // namespace cumemlab
