#pragma once

#include "corpus/installation.hpp"
#include "corpus/result.hpp"

namespace cumemlab {

struct workload_request {
  std::string name;
  std::vector<std::string> command;
  double stop_after = 0;  // Seconds; 0 is never, for both.
  double time_limit = 0;
};

struct selection {
  std::vector<std::string> experiments;  // Empty for all.
  std::vector<std::string> cases;        // Patterns; empty for the default cases.
  std::vector<std::string> assignments;  // NAME=VALUE.
  bool opt_in = false;
  workload_request workload;  // With one, no experiment runs unless it is named.
};

struct planned_experiment {
  cumemlab::experiment experiment;  // With the overrides applied.
  std::vector<std::size_t> chosen;  // Places in its cases. Controls are always among them.
  workload_request workload;
};

struct run_plan {
  std::vector<planned_experiment> experiments;
  settings skipped;  // Why each of the others cannot start.
};

// Refuses any name or value that fits nothing, before a GPU is touched. Throws input_error, and
// measurement_error if nothing that was asked for can start.
run_plan plan_run(const installation& installed, const selection& wanted);

}  // namespace cumemlab
