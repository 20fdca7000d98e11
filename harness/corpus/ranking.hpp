#pragma once

#include "support/text.hpp"

namespace cumemlab {

// The words that some outcomes can have, by how much they cost a program.
struct ranking {
  std::vector<std::string> readings;
  std::vector<std::vector<std::string>> best_first;  // The words of one inner list are equally good.
  std::vector<std::string> cases{"*"};

  // 0 for the best; empty for a word that has no rank.
  std::optional<std::size_t> rank_of(const std::string& word) const;
};

// Whether the pattern matches the reading, with or without its point in a sweep.
bool names_reading(const std::string& pattern, const std::string& reading);

// The first that covers the reading. Failing that, the ranks that expectations of formats 1 and 2 imply.
const ranking& ranking_for(const std::vector<ranking>& all, const std::string& case_name,
                           const std::string& reading);

}  // namespace cumemlab
