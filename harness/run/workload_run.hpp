#pragma once

#include "corpus/result.hpp"
#include "run/target.hpp"

namespace cumemlab {

struct workload_request {
  std::string name;
  std::vector<std::string> command;
  double stop_after = 0;  // Seconds; 0 is never, for both.
  double time_limit = 0;
};

// Refuses a name or a command that could not run, before a GPU is touched. Throws input_error.
experiment plan_workload(const installation& installed, const workload_request& request);

// Runs it that often, and saves the result with its log and its ledgers beside it. If it throws, an earlier
// result is as it was.
void measure_workload(const installation& installed, const target& on, const workload_request& request,
                      int repetitions, result& into);

}  // namespace cumemlab
