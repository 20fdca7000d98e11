#include <sys/wait.h>

#include <algorithm>

#include "accounting/launchers.hpp"
#include "accounting/variables.hpp"
#include "command/foreground.hpp"
#include "command/job_folder.hpp"
#include "command/loss_listener.hpp"
#include "command/run_output.hpp"
#include "corpus/expected_file.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

struct explain_options {
  std::vector<std::string> command;
  fs::path output;
  fs::path show;
  std::vector<fs::path> diff;
  std::string budget;
  output_format format = output_format::table;
  ledger_view view;
  bool events = false;
  bool stalls = false;
  bool record = false;
};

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

// Each item's advice is kept with the phenomenon that shows it; two have none. A ledger can do without.
explain::advice_by_item load_advice(const installation& installed) {
  explain::advice_by_item advised{{"arrays", {"cudaFreeArray"}}, {"observer", {"running without explain"}}};
  try {
    for (const auto& [name, about] : load_expectations(installed.expected())) {
      for (const auto& [item, remedy] : about.freed_by) advised[item] = {remedy, name};
    }
  } catch (const input_error& error) {
    tell(fmt::format("cumemlab: the ledger cannot say what frees its rows: {}", error.what()));
  }
  return advised;
}

// A ledger that is missing or cut short cannot show that a budget was kept.
exit_code judge_budget(const saved_run& run, const std::optional<std::int64_t>& budget) {
  if (!budget) return exit_unchanged;
  if (run.is_empty())
    tell(
        "cumemlab: so the budget is met. If the program does use CUDA, something clears its environment, as "
        "tox does; put cumemlab inside that.");
  const explain::snapshot* peak = highest_peak(run).second;
  if (peak != nullptr && peak->ledger.meter > *budget) return exit_changed;
  const auto is_doubtful = [](const explain::history& process) {
    return std::ranges::any_of(process.notes, [&](const std::string& note) {
      return process.snapshots.empty() ? !note.starts_with("its call sites")
                                       : note.starts_with("tracing stopped") || note.starts_with("GPU ");
    });
  };
  if (run.losses.empty() && run.damage.empty() && std::ranges::none_of(run.processes, is_doubtful))
    return exit_unchanged;
  tell("cumemlab: the budget could not be checked, as a ledger is missing or incomplete.");
  return exit_not_measured;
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

saved_run load_saved(const fs::path& folder) {
  saved_run run = load_run(folder);
  if (run.is_empty()) throw input_error(fmt::format("{}: no explained process wrote here", folder.string()));
  if (run.processes.empty() && !run.damage.empty()) throw input_error(joined(run.damage, "\n"));
  return run;
}

exit_code show_saved(const installation& installed, const explain_options& options) {
  const saved_run run = load_saved(options.show);
  ledger_view view = options.view;
  view.advised = load_advice(installed);
  if (options.format == output_format::json) print(run_json(run, view));
  if (options.format == output_format::csv) print(run_csv(run, view));
  if (options.format == output_format::markdown) print(render_markdown(ledger_document(run, view)));
  if (options.format == output_format::table) print(ledger_document(run, view));
  for (const std::string& each :
       options.format == output_format::table ? std::vector<std::string>{} : run.losses)
    tell("cumemlab: " + each + ".");
  if (options.stalls && std::ranges::none_of(run.processes, [](const explain::history& each) {
        return each.stalls.has_value();
      }))
    tell("This run was made without --stalls, so it has none to show.");
  if (options.format == output_format::table) save_run_files(installed, run, view, options.show);
  if (!run.damage.empty()) throw input_error(joined(run.damage, "\n"));
  return judge_budget(run, view.budget);
}

exit_code compare_saved(const explain_options& options) {
  const std::array runs{load_saved(options.diff.at(0)), load_saved(options.diff.at(1))};
  for (const saved_run& run : runs) {
    if (!run.damage.empty()) throw input_error(joined(run.damage, "\n"));
  }
  const bool differ = print_difference(runs[0], runs[1], options.format);
  for (const saved_run& run : runs) {
    if (!run.losses.empty()) throw measurement_error(joined(run.losses, ".\n"));
    if (highest_peak(run).first == nullptr)
      throw measurement_error("one of the runs has no ledger to compare");
  }
  return differ ? exit_changed : exit_unchanged;
}

// Given a command, it does not return but ends as the command did.
exit_code run_or_show(const installation& installed, explain_options& options) {
  if (int(!options.command.empty()) + int(!options.show.empty()) + int(!options.diff.empty()) != 1)
    throw input_error(
        "give either a command, as in `cumemlab explain -- python serve.py`, or --show DIR, or --diff BEFORE "
        "AFTER");
  if (options.format == output_format::junit)
    throw input_error("explain's --format is table, json, csv or markdown");
  if (options.format != output_format::table && !options.command.empty())
    throw input_error(
        "standard output is the program's; save the run with -o DIR, then use --show DIR with --format");
  try {
    if (!options.budget.empty()) options.view.budget = parse_size(options.budget);
    if (options.view.budget.value_or(0) < 0) throw input_error("it is negative");
  } catch (const input_error& error) {
    throw input_error(fmt::format("--budget: {}", error.what()));
  }
  if (!options.command.empty()) end_like(run_explained(installed, options));
  return options.diff.empty() ? show_saved(installed, options) : compare_saved(options);
}

}  // namespace

command explain_command(const installation& installed) {
  static explain_options in;
  return {
      "explain",
      "Run a program, and say who holds its device memory, why it ran out and what stalled",
      {output_option(in.output, "Keep the run here, with a page and a trace for Perfetto"),
       {"--sites", &in.view.sites, "Open each row into its call sites; in PyTorch, also follow each tensor"},
       {"--marks", &in.view.mark_columns, "Give marks their own columns"},
       {.names = "--between",
        .into = &in.view.between,
        .meaning = "Show growth by call site between these two marks (default: the first and last)",
        .type = "MARK",
        .count = 2},
       {"--stalls", &in.stalls, "List the calls that blocked a thread"},
       {"--budget", &in.budget, "Exit with 1 if a process's peak on a GPU exceeds this", "SIZE"},
       {.names = "--record",
        .into = &in.record,
        .meaning = "Write each pool's calls as a scenario for replay",
        .needs = "--output"},
       {.names = "--events",
        .into = &in.events,
        .meaning = "Also keep every event, without limit",
        .needs = "--output"},
       {.names = "--show",
        .into = &in.show,
        .meaning = "Run nothing; read the folder of an earlier or running -o",
        .type = "DIR",
        .excludes = "--output"},
       {.names = "--diff",
        .into = &in.diff,
        .meaning = "Run nothing; compare two such folders, and exit with 1 if they differ",
        .type = "DIR",
        .excludes = "--budget",
        .count = 2},
       format_option(in.format)},
      [&installed] { return run_or_show(installed, in); },
      &in.command,
      "cumemlab explain -- python serve.py"};
}

}  // namespace cumemlab
