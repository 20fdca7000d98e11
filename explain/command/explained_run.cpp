#include <sys/wait.h>

#include <algorithm>

#include "accounting/launchers.hpp"
#include "accounting/variables.hpp"
#include "command/explain_options.hpp"
#include "command/foreground.hpp"
#include "command/job_folder.hpp"
#include "command/loss_listener.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

// Empty if the library can be injected.
std::string obstacle(const installation& installed) {
  if (!fs::exists(installed.tracer()))
    return "this cumemlab was built without CUPTI; install its wheel, or build it with a whole CUDA toolkit";
  settings inherited = own_variables();
  const std::string& injected = inherited[explain::injection_variable];
  if (injected.empty() || injected == inherited[explain::library_variable]) return "";
  return fmt::format("a profiler has set {} to {}", explain::injection_variable, injected);
}

settings injection(const installation& installed, const fs::path& folder, const explain_options& options,
                   const loss_listener& listener) {
  settings variables{{explain::injection_variable, installed.tracer()},
                     {explain::library_variable, installed.tracer()},
                     {explain::folder_variable, fs::absolute(folder)},
                     {explain::command_variable, listener.name}};
  for (const auto& [name, is_wanted] :
       {std::pair(explain::events_variable, options.events),
        {explain::stalls_variable, options.stalls},
        {explain::sites_variable, options.view.sites || !options.view.between.empty()},
        {explain::record_variable, options.record}})
    variables[name] = is_wanted ? "1" : "";
  std::error_code ignored;
  for (const fs::path& packaged : packaged_library_folders(installed)) {
    for (const fs::path& file : fs::directory_iterator(packaged, ignored)) {
      if (file.filename().string().starts_with("libcupti.so."))
        variables.emplace(explain::packaged_cupti_variable, file);
    }
  }
  return variables;
}

void tell_scenarios(const fs::path& folder) {
  const std::vector<fs::path> files = process_files(folder, explain::scenario_suffix);
  if (files.empty()) return tell("Nothing was recorded: the program allocated from no pool of CUDA's.");
  const auto failing = std::ranges::find_if(files, [](const fs::path& file) {
    bool has_failure = false;
    for_each_line(*open_text(file), file,
                  [&](std::string_view line, long long /*number*/, bool /*is_ended*/) {
                    has_failure = has_failure || line == "free refused";
                  });
    return has_failure;
  });
  tell(fmt::format("Recorded {}. Next: cumemlab replay {} --model{}", counted(files.size(), "pool"),
                   shell_word((failing == files.end() ? files.front() : *failing).string()),
                   failing == files.end() ? "" : " --shrink -o " + shell_word((folder / "shrunk").string())));
}

// Where there is room for them.
void leave_marks(const fs::path& folder, const settings& texts) try {
  for (const auto& [name, text] : texts) write_file(folder / name, text);
} catch (const measurement_error&) {
  // A loss is told all the same.
}

// Nothing that goes wrong here may change how cumemlab ends, unless there is a budget to vouch for.
exit_code tell_ledgers(const installation& installed, const fs::path& folder, const explain_options& options,
                       const loss_listener& listener) try {
  const bool is_kept = !options.output.empty();
  const settings losses = listener.losses();
  if (is_kept) leave_marks(folder, losses);
  bool is_last = true;
  try {
    is_last = !is_kept || leave_folder(folder);
  } catch (const std::runtime_error& error) {
    tell(fmt::format("cumemlab: {}", error.what()));
  }
  const saved_run run = load_run(folder, losses);
  ledger_view view = options.view;
  view.advised = load_advice(installed);
  saved_run own = run;
  if (explain::own_place_in_job())
    std::erase_if(own.processes,
                  [&](const explain::history& each) { return each.started_by != listener.name; });

  if (is_last) {
    tell(trimmed(render_text(ledger_document(run, view), false)));
    if (is_kept) save_run_files(installed, run, view, folder);
    if (options.record) tell_scenarios(folder);
  } else {
    // The launcher may kill the rest of the job, so each rank says the least that is worth having.
    tell(fmt::format("{}The last rank to end prints the ledgers; so does cumemlab explain --show {}",
                     render_text(lead_document(own, view), false), shell_word(folder.string())));
  }
  return judge_budget(own, view.budget);
} catch (const std::exception& error) {
  tell(fmt::format("cumemlab: {}", error.what()));
  return options.view.budget ? exit_not_measured : exit_unchanged;
}

}  // namespace

int run_explained(const installation& installed, const explain_options& options) {
  std::optional<temporary_folder> scratch;
  if (!options.output.empty()) join_folder(options.output);
  std::string reason = obstacle(installed);
  try {
    if (options.output.empty()) scratch.emplace();
  } catch (const measurement_error& error) {
    reason = error.what();
  }
  const fs::path folder = scratch ? scratch->path() : options.output;
  const loss_listener listener;
  const int status = run_in_foreground(
      options.command, reason.empty() ? injection(installed, folder, options, listener) : settings{},
      listener.file);
  std::error_code ignored;
  if (status != 0 && reason.empty() && !fs::is_empty(folder, ignored))
    leave_marks(folder, {{listener.name + explain::failure_suffix, ""}});
  if (!reason.empty()) tell(fmt::format("cumemlab: there is no ledger, because {}.", reason));
  const exit_code verdict = reason.empty()        ? tell_ledgers(installed, folder, options, listener)
                            : options.view.budget ? exit_not_measured
                                                  : exit_unchanged;
  return status == 0 ? W_EXITCODE(verdict, 0) : status;
}

}  // namespace cumemlab
