#include "check/check_output.hpp"
#include "check/judge.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/result_file.hpp"
#include "support/console.hpp"

namespace cumemlab {

command check_command(const installation& installed) {
  static std::vector<fs::path> paths;
  static fs::path expected_folder;
  static check_view view;
  static output_format format;
  const auto run = [&installed] {
    const expectations_by_name expected = load_expectations(expected_folder);
    const std::vector<result> results = load_results(paths);
    const std::vector<judgement> judgements = judge_all(results, expected, installed);
    const peer_review peers = review_peers(results);
    if (format == output_format::table) print(check_document(judgements, peers, view));
    if (format == output_format::markdown) print(render_markdown(check_document(judgements, peers, view)));
    if (format == output_format::json) print_check_json(judgements, peers, view.strict);
    if (format == output_format::csv) print(check_csv(judgements, peers));
    if (format == output_format::junit) print(check_junit(judgements, peers, view.strict));
    return exit_code_for(count_verdicts(judgements), peers, view.strict);
  };
  return {"check",
          "Judge saved results",
          {results_option(paths), expected_option(expected_folder, installed), strict_option(view),
           all_option(view), format_option(format)},
          run};
}

}  // namespace cumemlab
