#include <algorithm>

#include "accounting/json_forms.hpp"
#include "accounting/variables.hpp"
#include "command/foreground.hpp"
#include "command/ledger_document.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/installation.hpp"
#include "support/command_line.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

struct explain_options {
  std::vector<std::string> command;
  fs::path output;
  fs::path show;
  bool events = false;
};

// The files that explained processes wrote there, in order of name.
std::vector<fs::path> journals_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (file.filename().string().starts_with(explain::file_prefix) &&
        file.extension() == explain::journal_suffix)
      files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

explain::history load_journal(const fs::path& file) try {
  return explain::parse_journal(read_text_file(file));
} catch (const std::invalid_argument& error) {
  throw input_error(fmt::format("{}: {:.300}", file.string(), error.what()));
}

// Empty if the library can be injected.
std::string obstacle(const installation& installed) {
  if (!fs::exists(installed.tracer()))
    return "this cumemlab was built without CUPTI; install its wheel, or build it with a whole CUDA toolkit";
  settings inherited = own_variables();
  const std::string& injected = inherited[explain::injection_variable];
  if (injected.empty() || injected == inherited[explain::library_variable]) return "";
  return fmt::format("a profiler has set {} to {}", explain::injection_variable, injected);
}

settings injection(const installation& installed, const fs::path& folder, bool with_events) {
  settings variables{{explain::injection_variable, installed.tracer()},
                     {explain::library_variable, installed.tracer()},
                     {explain::folder_variable, fs::absolute(folder)}};
  if (with_events) variables[explain::events_variable] = "1";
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

void save_timeline(const installation& installed, const std::vector<explain::history>& processes,
                   const explain::advice_by_item& advised, const fs::path& folder) {
  if (std::ranges::all_of(processes, [](const auto& each) { return each.snapshots.empty(); })) return;
  write_file(folder / "timeline.json", explain::timeline_text(processes, advised));
  tell(fmt::format("\nTimeline: {}", (folder / "timeline.json").string()));
  try {
    draw(installed, find_python(installed), {"--timeline", fs::absolute(folder / "timeline.json")});
    tell(fmt::format("Plot: {}", (folder / "timeline.png").string()));
  } catch (const std::runtime_error& error) {
    tell(fmt::format("No plot: {}. Then run: cumemlab explain --show {}", error.what(),
                     shell_word(folder.string())));
  }
}

// Nothing that goes wrong here may change how cumemlab ends.
void tell_ledgers(const installation& installed, const fs::path& folder, bool with_timeline) try {
  std::vector<explain::history> processes;
  const std::vector<fs::path> files = journals_in(folder);
  for (const fs::path& file : files) {
    try {
      processes.push_back(load_journal(file));
    } catch (const input_error& error) {
      tell(fmt::format("cumemlab: {}", error.what()));
    }
  }
  if (processes.empty() && !files.empty()) return;
  const explain::advice_by_item advised = load_advice(installed);
  tell(trimmed(render_text(ledger_document(processes, advised), false)));
  if (with_timeline) save_timeline(installed, processes, advised, folder);
} catch (const std::exception& error) {
  tell(fmt::format("cumemlab: {}", error.what()));
}

int run_explained(const installation& installed, const explain_options& options) {
  std::optional<temporary_folder> scratch;
  const fs::path folder = options.output.empty() ? scratch.emplace().path() : options.output;
  prepare_folder(folder);
  if (!journals_in(folder).empty()) {
    throw input_error(
        fmt::format("{0} holds an earlier run; choose another folder, or read it with --show {0}",
                    shell_word(folder.string())));
  }
  if (const std::string reason = obstacle(installed); !reason.empty()) {
    const int status = run_in_foreground(options.command, {});
    tell(fmt::format("cumemlab: there is no ledger, because {}.", reason));
    return status;
  }
  const int status = run_in_foreground(options.command, injection(installed, folder, options.events));
  tell_ledgers(installed, folder, !options.output.empty());
  return status;
}

void show_saved(const installation& installed, const fs::path& folder) {
  std::vector<explain::history> processes;
  for (const fs::path& file : journals_in(folder)) processes.push_back(load_journal(file));
  if (processes.empty())
    throw input_error(fmt::format("{}: no explained process wrote here", folder.string()));
  const explain::advice_by_item advised = load_advice(installed);
  print(ledger_document(processes, advised));
  save_timeline(installed, processes, advised, folder);
}

// Given a command, it does not return but ends as the command did.
exit_code run_or_show(const installation& installed, const explain_options& options) {
  if (options.command.empty() == options.show.empty())
    throw input_error("give either a command, as in `cumemlab explain -- python serve.py`, or --show DIR");
  if (options.show.empty()) end_like(run_explained(installed, options));
  show_saved(installed, options.show);
  return exit_unchanged;
}

}  // namespace

command explain_command(const installation& installed) {
  static explain_options in;
  return {"explain",
          "Run a program, and account for its device memory",
          {output_option(in.output, "Keep a timeline and a plot here"),
           {.names = "--events",
            .into = &in.events,
            .meaning = "Also keep every event, without limit",
            .needs = "--output"},
           {.names = "--show",
            .into = &in.show,
            .meaning = "Run nothing; read the folder of an earlier or running -o",
            .type = "DIR",
            .excludes = "--output"}},
          [&installed] { return run_or_show(installed, in); },
          &in.command,
          "cumemlab explain -- python serve.py"};
}

}  // namespace cumemlab
