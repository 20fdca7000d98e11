#include "command/explain_options.hpp"
#include "command/saved_run.hpp"
#include "corpus/result_file.hpp"
#include "corpus/workload.hpp"
#include "run/measurement.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"
#include "support/interruption.hpp"

namespace cumemlab {
namespace {

fs::path beside(const result& each, const char* suffix) {
  return each.path.parent_path() / (each.experiment.name + suffix);
}

// A result under another driver's name would be worse than none.
void confirm_driver(const saved_run& run, const target& on, const std::string& name) {
  for (const explain::history& process : run.processes) {
    const auto loaded = process.versions.find("libcuda");
    if (loaded == process.versions.end() || loaded->second == on.libcuda ||
        library_version(loaded->second) == on.environment.driver)
      continue;
    throw measurement_error(
        fmt::format("{} loaded {} in place of {}, so nothing was saved; does it set LD_LIBRARY_PATH, or have "
                    "a driver in its RPATH?",
                    name, loaded->second, on.libcuda.string()));
  }
}

// Why its sizes are not this GPU's and this program's alone; empty if they are.
std::string doubt_about(const saved_run& run, const target& on) {
  const explain::snapshot* peak = highest_peak(run).second;
  if (peak != nullptr && peak->ledger.gpu != on.environment.gpu)
    return "it ran on another GPU, " + peak->ledger.gpu;
  if (peak != nullptr && peak->ledger.device_wide && is_busy(on))
    return "NVML could not tell its memory from another process's";
  return "";
}

void run_once(const installation& installed, const target& on, const workload_request& request,
              const fs::path& folder, const fs::path& log, result& into) {
  prepare_folder(folder);
  tracing traced(installed, new_command_name(), folder, {});
  if (traced.variables().empty()) throw measurement_error(traced.finish(false).gaps.front().reason);
  logged_request started{request.command, on.program_variables, log, request.stop_after, request.time_limit};
  for (const auto& [name, text] : traced.variables()) started.variables[name] = text;
  const logged_outcome ended = run_logged(started, [&] { traced.keep_up(); });
  const saved_run run = load_own_run(folder, traced.finish(ended.process.succeeded() || ended.was_stopped));
  confirm_driver(run, on, request.name);
  const bool timed_out = ended.process.end == process_end::timed_out;
  // A failure before CUDA has started is a result, but not one to replace another with.
  if (highest_peak(run).second == nullptr && run.gaps.empty() &&
      (run.state == run_state::succeeded || fs::exists(into.path))) {
    throw measurement_error(fmt::format(
        "{} {} without holding any GPU memory, so nothing was saved. Its output is in {}", request.name,
        ended.was_stopped ? "was stopped" : describe_end(ended.process), log.string()));
  }

  add_repetition(into, run, ended.was_stopped);
  repetition& made = into.experiment.cases.at(0).repetitions.back();
  made.seconds = ended.process.seconds;
  if (const std::string doubt = doubt_about(run, on); !doubt.empty())
    made = {run_status::inconclusive, doubt, "", made.seconds, made.readings};
  if (timed_out)
    made = {run_status::error, fmt::format("it timed out after {:g} s", request.time_limit), "",
            made.seconds};
  if (timed_out || workload::ended_well(made.readings.front().value)) return;
  tell(fmt::format("{} {}; its output is in {}", request.name,
                   ended.was_stopped ? "was stopped" : describe_end(ended.process),
                   beside(into, ".log").string()));
  if (made.readings.front().value == value{workload::out_of_memory})
    tell(trimmed(render_text(lead_document(run, with_advice({}, installed)), false)));
}

}  // namespace

void measure_workload(const installation& installed, const target& on, const workload_request& request,
                      int repetitions, result& into) {
  const temporary_folder ledgers;
  const fs::path log = beside(into, ".unfinished.log");
  write_file(log, "");
  tell(fmt::format("Running {} on {}; its output goes to {}", request.name, driver_label(on.environment),
                   log.string()));
  say_if_interrupted(fmt::format(
      "\nInterrupted: {} was ended, and has no new result. Earlier results are as they were.", request.name));
  for (int number = 1; number <= repetitions; ++number)
    run_once(installed, on, request, ledgers.path() / std::to_string(number), log, into);
  say_if_interrupted("");
  const held_signals held;
  save_result(into);
  fs::rename(log, beside(into, ".log"));
  replace_together({{beside(into, ".ledgers"), ledgers.path()}});
}

}  // namespace cumemlab
