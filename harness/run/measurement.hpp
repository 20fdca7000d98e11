#pragma once

#include <functional>

#include "corpus/result.hpp"
#include "run/plan.hpp"
#include "run/target.hpp"
#include "support/process.hpp"

namespace cumemlab {

// Runs cases on one target, in as few processes as leaves their readings alone.
class measurement {
 public:
  // Called before each process, with its first case.
  using progress = std::function<void(const experiment&, const experiment_case&)>;
  measurement(const installation& installed, const target& target, progress starting);

  // Gives each of the chosen cases that many repetitions.
  void run_planned(experiment& measured, const std::vector<std::size_t>& chosen, std::size_t repetitions);
  // Adds one, from a process of the case's own and with none of cumemlab's beside it.
  void run_undisturbed(const experiment& measured, experiment_case& each);

 private:
  // Runs the cases once each in a fresh process, and returns how many got a repetition. One alone always
  // does, with whatever went wrong in its status. Several have the same variables and no overrides, and get
  // one up to the first that did not complete.
  std::size_t run(const experiment& measured, const std::vector<experiment_case*>& cases);
  void run_alone(const experiment& measured, experiment_case& each);
  void prepare(const experiment& measured, const experiment_case& next);

  const installation& installed_;
  const target& target_;
  progress starting_;
  std::optional<background_process> driver_holder_;
  std::string used_at_start_;
  std::vector<repetition> meter_control_;
};

// Runs a workload that often, and saves the result with its log and its ledgers beside it. If it throws, an
// earlier result is as it was.
void measure_workload(const installation& installed, const target& on, const workload_request& request,
                      int repetitions, result& into);

}  // namespace cumemlab
