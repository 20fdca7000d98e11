// The commands that only read saved results: check, compare and report.

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "files/expected_reader.hpp"
#include "files/json_writer.hpp"
#include "files/result_reader.hpp"
#include "judge/judge_all.hpp"
#include "output/compare_output.hpp"
#include "report/report.hpp"

namespace cumemlab {

exit_code check_command(const installation& installed, const saved_input& input, const check_view& view,
                        output_format format) {
  const expectations_by_name expected = load_expectations(expected_folder(installed, input.expected));
  const std::vector<result> results = load_results(input.results);
  const std::vector<judgement> judgements = judge_all(results, expected, installed);
  const peer_review peers = review_peers(results);
  if (format == output_format::table) print(check_document(judgements, peers, view));
  if (format == output_format::markdown) print(render_markdown(check_document(judgements, peers, view)));
  if (format == output_format::json) print(check_json(judgements, peers, view.strict));
  if (format == output_format::csv) print(check_csv(judgements, peers));
  if (format == output_format::junit) print(check_junit(judgements, peers, view.strict));
  return exit_code_for(count_verdicts(judgements), peers, view.strict);
}

exit_code compare_command(const std::vector<std::filesystem::path>& paths, output_format format) {
  const bool two_sides = paths.size() == 2;
  const std::vector<result> results = load_results(two_sides ? std::vector{paths[0]} : paths);
  const std::vector<result> after = two_sides ? load_results({paths[1]}) : std::vector<result>{};
  const std::vector<series> all = two_sides ? pair_up(results, after) : order_by_driver(results);
  comparison compared = compare(all);
  for (const std::vector<result>* side : {&results, &after}) {
    const peer_review peers = review_peers(*side);
    compared.dissents.insert(compared.dissents.end(), peers.dissents.begin(), peers.dissents.end());
    if (two_sides || !peers.has_peers) continue;
    compared.readings_among_peers = peers.readings_compared;
    compared.peers_have_failures = peers.has_failures;
  }
  if (compared.readings_among_peers == 0 && !compared.peers_have_failures &&
      std::ranges::all_of(all, [](const series& sides) { return sides.size() < 2; })) {
    throw input_error(
        "there is nothing to compare: no GPU has results from two drivers or two runs here; give BEFORE and "
        "AFTER");
  }
  if (format == output_format::table) print(compare_document(compared));
  if (format == output_format::markdown) print(render_markdown(compare_document(compared)));
  if (format == output_format::json) print(to_text(compare_json(compared)));
  if (format == output_format::junit) print(compare_junit(compared));
  if (format == output_format::csv) {
    for (const std::string& warning : compared.warnings) tell("Warning: " + warning);
    for (const series& sides : all) {
      if (sides.size() < 2) tell("There is no other driver to compare this with: " + series_label(sides));
    }
    print(compare_csv(compared));
  }
  return exit_code_for(compared);
}

exit_code report_command(const installation& installed, const saved_input& input,
                         const std::filesystem::path& output) {
  const expectations_by_name expected = load_expectations(expected_folder(installed, input.expected));
  const std::vector<result> results = load_results(input.results);
  draw_report(installed, results, judge_all(results, expected, installed), output, true);
  tell(fmt::format("Report: {}", (output / "index.html").string()));
  return exit_unchanged;
}

}  // namespace cumemlab
