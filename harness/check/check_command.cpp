#include "check/check_output.hpp"
#include "check/judge.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/result_file.hpp"
#include "support/console.hpp"
#include "support/output_format.hpp"

namespace cumemlab {
namespace {

struct check_options {
  std::vector<fs::path> paths;
  fs::path expected;
  check_view view;
  output_format format = output_format::table;
};

// What fails a check can be far down, so the first line says where to look. Empty if nothing does.
std::string what_failed(const std::vector<judgement>& judgements, const peer_review& peers, bool strict) {
  std::map<verdict, std::set<std::string>, std::greater<>> experiments;
  for (const judgement& judged : judgements)
    experiments[count_verdicts(judged).worst()].insert(judged.result->experiment.name);
  std::vector<std::string> parts;
  for (const auto& [worst, names] : experiments) {
    if (worst >= (strict ? verdict::unrecorded : verdict::changed))
      parts.push_back(
          fmt::format("{} readings in {}", to_string(worst), some_of({names.begin(), names.end()})));
  }
  if (!peers.dissents.empty()) parts.emplace_back("runs that differ from their peers");
  if (strict && !describe_gaps(peers.gaps).empty()) parts.emplace_back("incomplete runs");
  if (strict && !unreachable_rules_in(judgements).empty()) parts.emplace_back("rules that can never apply");
  return parts.empty() ? "" : fmt::format("The check fails on {}; see below.", joined(parts, "; "));
}

document summary_of(const installation& installed, const expectations_by_name& expected,
                    const std::vector<judgement>& judgements, const peer_review& peers,
                    const check_view& view) {
  std::set<std::string> unrecorded;
  for (const judgement& judged : judgements) {
    if (count_verdicts(judged)[verdict::unrecorded] > 0) unrecorded.insert(judged.result->environment.gpu);
  }
  std::vector<judgement> on_those;
  for (const judgement& judged : judgements) {
    if (unrecorded.contains(judged.result->environment.gpu)) on_those.push_back(judged);
  }
  const expectations_by_name corpus =
      on_those.empty() ? expectations_by_name{} : corpus_data(installed, expected);
  document summary = check_document(judgements, peers, view, cost_tables(on_those, corpus, installed));
  const std::string lead = what_failed(judgements, peers, view.strict);
  summary.insert(summary.begin(),
                 lead.empty() ? std::get<paragraph>(summary.back()) : paragraph{lead, tone::bad});
  return summary;
}

exit_code check_results(const installation& installed, const check_options& options) {
  const auto& [paths, folder, view, format] = options;
  const expectations_by_name expected = load_expectations(folder);
  const std::vector<result> results = load_distinct_results(paths);
  const std::vector<judgement> judgements = judge_all(results, expected, installed);
  const peer_review peers = review_peers(results, paths);
  print_as(format, {[&] { return summary_of(installed, expected, judgements, peers, options.view); },
                    [&] { print_check_json(judgements, peers, options.view.strict); },
                    [&] { print_check_csv(judgements, peers); },
                    [&] { print_check_junit(judgements, peers, options.view.strict); }});
  if (!is_for_people(format)) {
    for (const auto& lines : {describe_gaps(peers.gaps), unreachable_rules_in(judgements)}) {
      for (const std::string& warning : lines) tell("Warning: " + warning);
    }
  }
  return exit_code_for(judgements, peers, view.strict);
}

}  // namespace

command check_command(const installation& installed) {
  static check_options in;
  return {"check",
          "Judge saved results",
          {results_option(in.paths), expected_option(in.expected, installed), strict_option(in.view),
           all_option(in.view), format_option(in.format)},
          [&installed] { return check_results(installed, in); }};
}

}  // namespace cumemlab
