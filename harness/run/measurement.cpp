#include "run/measurement.hpp"

namespace cumemlab {
namespace {

bool is_meter_control(const experiment_case& each) {
  return each.control && each.function == meter_control_function && each.variables.empty();
}

bool may_share(const experiment_case& a, const experiment_case& b) {
  return !a.process_group.empty() && a.process_group == b.process_group && a.variables == b.variables &&
         a.overrides.empty() && b.overrides.empty() && a.repetitions.size() == b.repetitions.size();
}

}  // namespace

measurement::measurement(const installation& installed, const target& target, progress starting)
    : installed_(installed), target_(target), starting_(std::move(starting)) {}

// Starting the driver is a third of a case's time, unless another process has it started. But while one has,
// the driver can keep memory that a case which has ended made it take, and then that process is replaced.
void measurement::prepare(const experiment& measured, const experiment_case& next) {
  starting_(measured, next);
  if (driver_holder_ && driver_holder_->ask() == used_at_start_) return;
  driver_holder_.emplace(
      process_request{{installed_.gpu_info(), "--hold"}, target_.variables, target_.time_limit});
  used_at_start_ = driver_holder_->ask();
}

void measurement::run_alone(const experiment& measured, experiment_case& each) {
  prepare(measured, each);
  run(measured, {&each});
  // The holder can be what disturbed the meter: it makes a case's own second process leave 64 KiB behind.
  if (used_at_start_.empty() || each.repetitions.back().status != run_status::inconclusive) return;
  each.repetitions.pop_back();
  run_undisturbed(measured, each);
}

void measurement::run_undisturbed(const experiment& measured, experiment_case& each) {
  starting_(measured, each);
  driver_holder_.reset();
  run(measured, {&each});
}

void measurement::run_planned(experiment& measured, const std::vector<std::size_t>& chosen,
                              std::size_t repetitions) {
  for (const std::size_t place : chosen) {
    experiment_case& each = measured.cases[place];
    if (is_meter_control(each)) each.repetitions = meter_control_;
    while (each.repetitions.size() < repetitions) {
      std::vector<experiment_case*> together;
      for (const std::size_t other : chosen) {
        if (may_share(each, measured.cases[other])) together.push_back(&measured.cases[other]);
      }
      if (together.size() < 2) {
        run_alone(measured, each);
        continue;
      }
      prepare(measured, each);
      const std::size_t completed = run(measured, together);
      // Whatever stopped the process is blamed on a case only once it has happened to that case alone.
      for (std::size_t i = completed; i < together.size(); ++i) run_alone(measured, *together[i]);
    }
    if (!is_meter_control(each) || status_of(each).first != run_status::completed) continue;
    meter_control_ = each.repetitions;
    for (repetition& run : meter_control_) {
      run.shared = true;
      run.seconds = 0;
    }
  }
}

}  // namespace cumemlab
