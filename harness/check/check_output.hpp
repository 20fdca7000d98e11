#pragma once

#include "check/judgement.hpp"
#include "compare/peers.hpp"
#include "corpus/installation.hpp"
#include "support/command_line.hpp"
#include "support/document.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {

struct check_view {
  bool strict = false;
  bool every_reading = false;
};

// For each GPU, what its costs are under each driver, beside those of the nearest GPU among the shipped
// recordings.
std::vector<std::pair<heading, table>> cost_tables(const std::vector<judgement>& judgements,
                                                   const expectations_by_name& corpus,
                                                   const installation& installed);

// The summary that people read, as a table or as Markdown.
document check_document(const std::vector<judgement>& judgements, const peer_review& peers,
                        const check_view& view, const std::vector<std::pair<heading, table>>& costs);

void print_check_json(const std::vector<judgement>& judgements, const peer_review& peers, bool strict);
void print_check_csv(const std::vector<judgement>& judgements, const peer_review& peers);
void print_check_junit(const std::vector<judgement>& judgements, const peer_review& peers, bool strict);

// A run that disagrees with its peers fails, even where nothing has been recorded to judge it by.
exit_code exit_code_for(const std::vector<judgement>& judgements, const peer_review& peers, bool strict);
std::vector<std::string> unreachable_rules_in(const std::vector<judgement>& judgements);

// The parts of that JSON.
json result_json(const judgement& judged);
json counts_json(const verdict_counts& counts);

// "70 ok, 1 changed".
std::string to_string(const verdict_counts& counts);

// Runs of one experiment in one environment that came out the same, times aside. People need to see one.
struct outcome_group {
  const judgement* first = nullptr;
  std::vector<std::string> runs;
};

// In order of first appearance.
std::vector<outcome_group> group_by_outcome(const std::vector<judgement>& judgements,
                                            const peer_review& peers);

// The options that the other commands that judge share with `check`.

inline option results_option(std::vector<fs::path>& paths) {
  return {"RESULTS", &paths, "Result files, and folders to search", "", true};
}

inline option expected_option(fs::path& folder, const installation& installed) {
  folder = installed.expected();
  return {"--expected", &folder, "Folder of expectations (default: the project's)", "DIR"};
}

inline option strict_option(check_view& view) {
  return {"--strict", &view.strict,
          "Also fail on an unrecorded reading, an incomplete run or a rule that cannot apply"};
}

inline option all_option(check_view& view) {
  return {"--all", &view.every_reading, "List every reading, not only the failures"};
}

}  // namespace cumemlab
