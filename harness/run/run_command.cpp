#include <algorithm>

#include "accounting/variables.hpp"
#include "check/check_output.hpp"
#include "check/judge.hpp"
#include "command/budget.hpp"
#include "compare/compare_output.hpp"
#include "corpus/catalog.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/workload.hpp"
#include "report/report.hpp"
#include "run/suite.hpp"
#include "search/search.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

struct run_options {
  cumemlab::selection selection;
  suite_options suite;
  target_options target;
  std::vector<std::string> tags;
  std::vector<std::string> drivers;  // Folders, or "installed".
  fs::path expected;
  check_view view;
  budget_options budget;
  double timeout = 0;
  bool no_report = false;
};

fs::path fresh_folder() {
  std::string stamp = utc_now();
  std::erase(stamp, ':');
  fs::path folder = fs::path("runs") / stamp;
  prepare_folder("runs");
  // Making it is the test, since a run on another GPU may start in the same second.
  for (int number = 2; !fs::create_directory(folder); ++number)
    folder = fmt::format("runs/{}-{}", stamp, number);
  return folder;
}

std::vector<result> measure(const installation& installed, const std::vector<target>& targets,
                            const run_plan& plan, run_options& options,
                            const expectations_by_name& expected) {
  const gpu_lock lock(targets.front().uuid);
  if (!plan.experiments.front().experiment.workload &&
      is_busy(lock.waited
                  ? prepare_target(installed, for_each_driver(options.target, options.drivers).front())
                  : targets.front()))
    tell("Warning: another process is using this GPU, so some readings will be inconclusive.");
  if (options.suite.output.empty()) options.suite.output = fresh_folder();
  tell(
      fmt::format("Measuring on {} into {}", targets.front().environment.gpu, options.suite.output.string()));
  return run_suite(installed, targets, plan, options.suite, expected);
}

// A drawing that fails never costs the measurement, nor changes its exit code.
void try_to_draw(const installation& installed, const std::vector<result>& results,
                 const std::vector<judgement>& judgements, const peer_review& peers,
                 const expectations_by_name& corpus, const fs::path& output) {
  try {
    draw_report(installed, results, judgements, peers, corpus, output / "report", true);
    tell(fmt::format("Report: {}", (output / "report/index.html").string()));
  } catch (const std::runtime_error& error) {
    tell(fmt::format("No report: {0}. Then run: cumemlab report {1} -o {2}", error.what(),
                     shell_word(output.string()), shell_word((output / "report").string())));
  }
}

// A budget is one more expectation, for this run alone.
void expect_budget(expectations_by_name& expected, const std::string& name, const memory_budget& budget) {
  expectations& own = expected[name];
  own.experiment = name;
  own.is_workload = true;
  own.behaviours.push_back({"its budget",
                            {.place = "--budget",
                             .cases = {workload::case_name},
                             .readings = {to_string(budget.on)},
                             .at_most = stated_value{budget.bytes, true}}});
}

// A program's variables can hold a token, so only those that bear on memory are recorded.
void forget_other_variables(environment& recorded) {
  const std::vector<std::string> for_cuda = withheld_variables(recorded.variables);
  std::erase_if(recorded.variables, [&](const auto& each) {
    return std::ranges::count(for_cuda, each.first) +
               std::ranges::count(explain::memory_variables, each.first) ==
           0;
  });
}

// Of a workload's budget and its ceiling.
std::vector<std::string> broken_bounds(const judgement& judged) {
  std::vector<std::string> broken;
  for (const finding& found : judged.findings) {
    if (found.verdict == verdict::changed && found.observed.name != workload::outcome)
      broken.push_back(fmt::format("{} must be {}", found.observed.name, found.expected()));
  }
  return broken;
}

bool is_over_its_bounds(const judgement& judged) {
  return judged.result->experiment.workload && !broken_bounds(judged).empty();
}

std::string workload_sentence(const judgement& judged) {
  const result& each = *judged.result;
  const std::string start =
      fmt::format("{} on {}", each.experiment.name, environment_label(each.environment));
  const auto [status, reason] = status_of(each.experiment.cases.at(0));
  if (status != run_status::completed) return fmt::format("{} was not measured: {}", start, reason);
  const std::vector<std::string> broken = broken_bounds(judged);
  return fmt::format("{} {}: its peak was {}, and it needed {}{}", start, outcome_words(each),
                     size_text(size_in(each, workload::peak)), size_text(size_in(each, workload::needed)),
                     broken.empty() ? "" : ". That is too much: " + joined(broken, ", and "));
}

exit_code run_and_judge(const installation& installed, run_options& options) {
  if (options.suite.resume && options.suite.output.empty())
    throw input_error("--resume needs the folder of the run, given with -o");
  expectations_by_name expected = load_expectations(options.expected);
  workload_request& own = options.selection.workload;
  if (const std::optional<memory_budget> budget = options.budget.parsed())
    expect_budget(expected, own.name, *budget);
  own.time_limit = options.timeout;
  if (options.timeout > 0)
    options.target.seconds_allowed = own.command.empty() ? options.timeout : std::max(options.timeout, 60.0);
  // Without --name, the words after two dashes are experiments' names.
  const auto is_experiment = [&](const std::string& word) {
    return known_experiments(installed).contains(word);
  };
  if (own.name.empty() && std::ranges::all_of(own.command, is_experiment))
    std::ranges::move(std::exchange(own.command, {}), std::back_inserter(options.selection.experiments));
  std::set<std::string> tagged;
  for (const std::string& tag : options.tags) {
    const bool is_framework = std::ranges::count(framework_tags, lowercase(tag)) > 0;
    for (const std::string& name : with_tags({tag}, listed_experiments(installed), expected)) {
      if (is_framework || !is_of_framework(installed, name)) tagged.insert(name);
    }
  }
  std::ranges::copy(tagged, std::back_inserter(options.selection.experiments));
  const run_plan plan = plan_run(installed, options.selection);
  std::vector<target> targets = prepare_targets(installed, options.target, options.drivers);
  for (target& each : targets) {
    if (!own.command.empty()) forget_other_variables(each.environment);
    if (options.timeout > 0) each.time_limit = std::chrono::duration<double>(options.timeout);
  }
  if (!plan.experiments.front().experiment.workload && installed_experiments(installed).empty())
    throw measurement_error("the experiments were not built, since there was no GPU; run ./quickstart build");
  const std::vector<result> results = measure(installed, targets, plan, options, expected);
  const std::vector<judgement> judgements = judge_all(results, expected, installed);
  peer_review peers = review_peers(results, {});
  for (const auto& [name, reason] : plan.skipped) peers.add_gap("Skipped: " + reason, {options.suite.output});
  const expectations_by_name corpus = corpus_data(installed, expected);
  document summary =
      check_document(judgements, peers, options.view, cost_tables(judgements, corpus, installed));
  exit_code code = exit_code_for(judgements, peers, options.view.strict);
  if (targets.size() > 1) {
    const std::vector<series> by_driver = order_by_driver(results);
    const comparison compared = compare_judged(by_driver, judgements, peers, corpus);
    const upgrade_verdict verdict = verdict_on(compared, corpus);
    const document told = compare_document(compared, verdict, options.view.every_reading);
    summary.insert(verdict.workloads.empty() ? summary.end() : summary.begin(), told.begin(), told.end());
    code = std::max(code, exit_code_for(compared));
    if (code == exit_changed && !verdict.advises_against &&
        std::ranges::none_of(judgements, is_over_its_bounds))
      summary.emplace_back(paragraph{only_a_difference});
    if (code == exit_unchanged && verdict.advises_against)
      summary.emplace_back(paragraph{only_what_was_measured});
  }
  for (const judgement& judged : judgements) {
    if (judged.result->experiment.workload && (targets.size() == 1 || is_over_its_bounds(judged)))
      summary.insert(summary.begin(), heading{2, workload_sentence(judged)});
  }
  print(summary);
  if (!options.no_report) try_to_draw(installed, results, judgements, peers, corpus, options.suite.output);
  return code;
}

}  // namespace

command run_command(const installation& installed) {
  static run_options in;
  return {"run",
          "Measure, save, judge and draw",
          {{"EXPERIMENT", &in.selection.experiments,
            "Which to run (default: all that need no framework, or none beside a program)"},
           {"--name", &in.selection.workload.name,
            "Run the program after the two dashes, as a workload of this name", "NAME"},
           {.names = "--stop-after",
            .into = &in.selection.workload.stop_after,
            .meaning = "Seconds after which the program is asked to end",
            .range = {0.1, 1e8},
            .needs = "--name"},
           {.names = "--budget",
            .into = &in.budget.size,
            .meaning = "Exit with 1 if the program's peak exceeds this",
            .type = "SIZE",
            .needs = "--name"},
           budget_on_option(in.budget),
           tag_option(in.tags),
           output_option(in.suite.output, "Where to save (default: runs/<time>)"),
           {.names = "--driver",
            .into = &in.drivers,
            .meaning = "Run under this user-mode driver, or \"installed\"; repeat to compare",
            .type = "DIR",
            .variable = "CUMEMLAB_DRIVER"},
           {"--repeat", &in.suite.repetitions, "Repetitions of each case (default: 1)", "", false, {1, 1000}},
           {"--case", &in.selection.cases, "Only these cases, and the controls; * is a wildcard", "NAME"},
           {"--set", &in.selection.assignments, "Change a parameter", "NAME=VALUE"},
           {"--env", &in.target.passed_on, "Pass an environment variable on to the cases", "NAME[=VALUE]"},
           {"--opt-in", &in.selection.opt_in, "Also run the cases that fill the card"},
           device_option(in.target),
           {.names = "--timeout",
            .into = &in.timeout,
            .meaning = "Seconds that one case may take (default: 60, and for a program no limit)",
            .range = {0.1, 1e8}},
           {"--resume", &in.suite.resume, "Keep the folder's results, and run the rest"},
           {.names = "--overwrite",
            .into = &in.suite.overwrite,
            .meaning = "Replace results that are already there",
            .excludes = "--resume"},
           {"--no-report", &in.no_report, "Draw nothing"},
           expected_option(in.expected, installed),
           strict_option(in.view),
           all_option(in.view)},
          [&installed] { return run_and_judge(installed, in); },
          &in.selection.workload.command,
          "cumemlab run --name finetune -- python finetune.py"};
}

}  // namespace cumemlab
