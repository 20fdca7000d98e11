#pragma once

#include <string>
#include <vector>

#include "check/judgement.hpp"
#include "compare/peers.hpp"
#include "support/document.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {

struct check_view {
  bool strict = false;
  bool every_reading = false;
};

// The summary that people read, as a table or as Markdown.
document check_document(const std::vector<judgement>& judgements, const peer_review& peers,
                        const check_view& view);

void print_check_json(const std::vector<judgement>& judgements, const peer_review& peers, bool strict);
std::string check_csv(const std::vector<judgement>& judgements, const peer_review& peers);
std::string check_junit(const std::vector<judgement>& judgements, const peer_review& peers, bool strict);

// A run that disagrees with its peers fails, even where nothing has been recorded to judge it by.
exit_code exit_code_for(const verdict_counts& counts, const peer_review& peers, bool strict);

// The parts of that JSON.
json result_json(const judgement& judged);
json counts_json(const verdict_counts& counts);

// "70 ok, 1 changed".
std::string to_string(const verdict_counts& counts);

}  // namespace cumemlab
