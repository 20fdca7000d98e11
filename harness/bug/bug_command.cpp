#include <algorithm>
#include <set>

#include "bug/bug_report.hpp"
#include "check/check_output.hpp"
#include "check/judge.hpp"
#include "compare/workload_verdict.hpp"
#include "corpus/catalog.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/result_file.hpp"
#include "report/report.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

struct bug_options {
  std::string experiment;
  std::vector<fs::path> results;
  fs::path expected;
  fs::path output;
  subject_choice choice;
  target_options target;
  bool no_verify = false;
  bool overwrite = false;
};

void remove_private_names(result& each) {
  for (auto& [name, text] : each.environment.variables) text = without_private_names(text);
  for (experiment_case& one : each.experiment.cases) {
    for (repetition& run : one.repetitions) run.reason = without_private_names(run.reason);
  }
}

std::vector<result> results_of(const std::string& experiment, const std::vector<fs::path>& paths) {
  std::set<std::string> names;
  std::vector<result> results;
  for (const result& each : load_distinct_results(paths)) {
    names.insert(each.experiment.name);
    if (each.experiment.name != experiment) continue;
    for (const origin& file : origins_of(each)) {
      // Duplicates differ in their times, which only their files have. A pipe cannot be read again.
      results.push_back(fs::is_regular_file(file.path) ? load_results({file.path}).front() : each);
      results.back().duplicates.clear();
    }
  }
  if (results.empty()) {
    throw input_error(fmt::format("these results hold no experiment \"{}\"; {}", experiment,
                                  suggestion(experiment, {names.begin(), names.end()})));
  }
  const auto revision = [](const result& each) { return each.experiment.revision; };
  const int newest = revision(*std::ranges::max_element(results, {}, revision));
  if (std::erase_if(results, [&](const result& each) { return revision(each) != newest; }) > 0)
    tell(fmt::format("Results from before revision {} are left out.", newest));
  for (result& each : results) remove_private_names(each);
  return results;
}

exit_code nothing_to_report(const std::vector<judgement>& judgements, const bug_options& options) {
  if (!is_conclusive(count_verdicts(judgements).worst())) {
    throw measurement_error(
        "nothing can be reported from results that failed or are inconclusive; see cumemlab check");
  }
  const subject_choice& choice = options.choice;
  if (!choice.claim.empty() || !choice.case_name.empty()) {
    print(fmt::format("Nothing to report for {}: these results do not show that.\n", options.experiment));
    return exit_unchanged;
  }
  print(fmt::format(
      "Nothing to report for {}: no driver made it worse, and it is no worse than its sources say.\n"
      "For a reproducer of the behaviour itself, add --case {}\n",
      options.experiment, shell_word(most_telling_case(judgements.front()))));
  return exit_unchanged;
}

bool try_to_draw(const installation& installed, const std::vector<result>& results,
                 const std::vector<judgement>& judgements, const fs::path& folder) {
  try {
    draw_report(installed, results, judgements, review_peers(results, {}), {}, folder, false);
    return true;
  } catch (const drawing_unavailable& error) {
    tell(fmt::format("Warning: the report has no plot: {}.", error.what()));
    return false;
  }
}

void refuse_earlier_report(const bug_options& options) {
  if (!options.overwrite)
    std::ranges::for_each(paths_written(options.output, options.experiment), refuse_to_replace);
}

std::string how_to_file() {
  return fmt::format("paste report.txt and attach the archive at {}", nvidia_bug_form);
}

// The draft has the rest of the report's files.
exit_code publish_and_tell(const bug_options& options, const fs::path& draft, const document& content,
                           const std::string& title, const std::string& of_reproducer,
                           const std::string& next) {
  write_files(
      {{draft / "report.md", render_markdown(content)}, {draft / "report.txt", render_text(content, false)}});
  publish(draft, options.output, options.experiment);
  table lines;
  lines.add("report", options.output / "report.md");
  lines.add("archive", archive_path(options.output));
  lines.add("reproducer", of_reproducer);
  lines.add("next", next);
  print(document{heading{2, title}, lines});
  return exit_unchanged;
}

exit_code write_bug(const installation& installed, const bug_options& options,
                    const std::vector<result>& results) {
  const expectations_by_name expected = load_expectations(options.expected);
  const std::vector<judgement> judgements = judge_all(results, expected, installed);
  const std::optional<bug_subject> subject = choose_subject(judgements, options.choice);
  if (!subject) return nothing_to_report(judgements, options);
  refuse_earlier_report(options);

  const reproducer made = make_reproducer(installed.sources(), *subject);
  if (subject->judged->other_revision)
    tell("Warning: these results come from another revision of the experiment than the reproducer.");
  const verification checked = options.no_verify ? verification{"it was not asked for (--no-verify)"}
                                                 : verify(made, installed, options.target);

  const environment& shown_on = subject->judged->result->environment;
  if (checked.outcome == not_reproduced &&
      environment_label(checked.environment) != environment_label(shown_on)) {
    tell(fmt::format(
        "The reproducer ran on {}, but the finding is from {}; --driver and --device choose where it runs.",
        environment_label(checked.environment), environment_label(shown_on)));
  }

  const temporary_folder scratch;
  const fs::path draft = scratch.path() / (options.experiment + "-bug");
  const document content =
      bug_document(*subject, judgements, made, checked, try_to_draw(installed, results, judgements, draft));
  write_file(draft / made.file, made.source);
  add_evidence(draft, results);
  return publish_and_tell(options, draft, content, bug_title(*subject), to_string(checked), how_to_file());
}

// The user's own results of the experiment, or else the recordings of those two drivers' branches.
std::vector<fs::path> evidence_for(const installation& installed, const workload_verdict& verdict,
                                   const bug_options& options) {
  const auto shows_it = [&](const result& each) { return each.experiment.name == verdict.phenomenon; };
  if (std::ranges::count_if(load_distinct_results(options.results), shows_it) > 1) return options.results;
  std::vector<fs::path> files;
  for (const result& each : recordings_of(installed, verdict.phenomenon)) {
    for (const environment& side : {verdict.before->environment, verdict.after->environment}) {
      if (each.environment.gpu == side.gpu && each.environment.driver.parts.at(0) == side.driver.parts.at(0))
        files.push_back(each.path);
    }
  }
  return files;
}

exit_code write_workload_bug(const installation& installed, bug_options options,
                             const std::vector<result>& results) {
  const std::vector<series> sides = options.results.size() == 2
                                        ? pair_up(results_of(options.experiment, {options.results[0]}),
                                                  results_of(options.experiment, {options.results[1]}))
                                        : order_by_driver(results);
  const expectations_by_name corpus = corpus_data(installed);
  const comparison compared = compare(sides, corpus);
  const std::vector<workload_verdict> verdicts = workload_verdicts(compared, corpus);
  if (verdicts.empty())
    throw input_error(fmt::format("a report on {} needs its results from two drivers, or BEFORE and AFTER",
                                  options.experiment));
  const auto matched = std::ranges::find_if(verdicts, [&](const workload_verdict& each) {
    return each.direction == verdicts.front().direction && !each.phenomenon.empty();
  });
  if (const std::vector<fs::path> files =
          matched != verdicts.end() ? evidence_for(installed, *matched, options) : std::vector<fs::path>{};
      files.size() > 1 || (!files.empty() && files == options.results)) {
    tell(fmt::format(
        "{} changed as {} does, so the report is of that experiment. It holds nothing of your program.",
        options.experiment, matched->phenomenon));
    options.experiment = matched->phenomenon;
    options.choice.change = true;
    return write_bug(installed, options, results_of(options.experiment, files));
  }

  refuse_earlier_report(options);
  const workload_verdict& worst = verdicts.front();
  const std::string next = worst.direction != direction::worse
                               ? "nothing got worse, so there is nothing to file"
                           : worst.before->environment.driver == worst.after->environment.driver
                               ? "the driver is the same, so take this to the makers of what changed"
                               : how_to_file();
  const temporary_folder scratch;
  return publish_and_tell(options, scratch.path() / (options.experiment + "-bug"), two_ledgers(worst),
                          worst.sentence,
                          "none, as no experiment changed in this way. The report has the two ledgers; your "
                          "code and log are left out",
                          next);
}

exit_code report_bug(const installation& installed, const bug_options& options) {
  const std::vector<result> results = results_of(options.experiment, options.results);
  return results.front().experiment.workload ? write_workload_bug(installed, options, results)
                                             : write_bug(installed, options, results);
}

}  // namespace

command bug_command(const installation& installed) {
  static bug_options in;
  return {"bug",
          "Write a bug report with a standalone reproducer",
          {{"EXPERIMENT", &in.experiment, "The experiment that shows it, or a workload", "", true},
           results_option(in.results),
           expected_option(in.expected, installed),
           output_option(in.output, "Where to write; the archive is DIR.tar.gz", true),
           {"--claim", &in.choice.claim, "Report this claim", "NAME"},
           {"--change", &in.choice.change, "Report a change between drivers, not a claim"},
           {"--case", &in.choice.case_name, "Show it with this case", "NAME"},
           {"--no-verify", &in.no_verify, "Do not build and run the reproducer"},
           {"--overwrite", &in.overwrite, "Replace a report that is already there"},
           driver_option(in.target),
           device_option(in.target)},
          [&installed] { return report_bug(installed, in); }};
}

}  // namespace cumemlab
