#include <algorithm>

#include "compare/compare_output.hpp"
#include "corpus/installation.hpp"
#include "corpus/result_file.hpp"
#include "support/command_line.hpp"
#include "support/console.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

exit_code compare_results(const std::vector<fs::path>& paths, output_format format) {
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

}  // namespace

command compare_command(const installation& /*installed*/) {
  static std::vector<fs::path> paths;
  static output_format format;
  return {"compare",
          "Show which measured values differ",
          {{"RESULTS", &paths, "BEFORE and AFTER; or any other number, to order them by driver", "", true},
           format_option(format)},
          [] { return compare_results(paths, format); }};
}

}  // namespace cumemlab
