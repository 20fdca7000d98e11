#pragma once

#include <functional>

#include "corpus/result.hpp"
#include "run/plan.hpp"
#include "run/target.hpp"
#include "support/process.hpp"

namespace cumemlab {

// Runs one case once, in a fresh process. Whatever goes wrong with it is in the repetition's status.
repetition run_case(const fs::path& program, const experiment& described, const experiment_case& chosen,
                    const target& target);

// Runs the cases, which have the same variables and no overrides, once each in one process. Returns a
// repetition for each of those that completed before any did not.
std::vector<repetition> run_together(const fs::path& program, const experiment& described,
                                     const std::vector<experiment_case*>& cases, const target& target);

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
  void run_alone(const experiment& measured, experiment_case& each);
  void prepare(const experiment& measured, const experiment_case& next);

  const installation& installed_;
  const target& target_;
  progress starting_;
  std::optional<background_process> driver_holder_;
  std::string used_at_start_;
  std::vector<repetition> meter_control_;
};

}  // namespace cumemlab
