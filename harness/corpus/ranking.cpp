#include "corpus/ranking.hpp"

#include <algorithm>

#include "corpus/result.hpp"

namespace cumemlab {

std::optional<std::size_t> ranking::rank_of(const std::string& word) const {
  for (std::size_t rank = 0; rank < best_first.size(); ++rank) {
    if (std::ranges::count(best_first[rank], word) > 0) return rank;
  }
  return std::nullopt;
}

bool names_reading(const std::string& pattern, const std::string& reading) {
  return matches(pattern, reading) || matches(pattern, base_name(reading));
}

const ranking& ranking_for(const std::vector<ranking>& all, const std::string& case_name,
                           const std::string& reading) {
  // These are part of what the older formats mean. A new word goes in its experiment's file.
  static const ranking implied{.best_first = {{"succeeded", "correct", "overlap"},
                                              {"serialized"},
                                              {"host_waited", "refused", "out_of_memory", "wrong"}}};
  for (const ranking& each : all) {
    if (!matches_any(each.cases, case_name)) continue;
    for (const std::string& pattern : each.readings) {
      if (names_reading(pattern, reading)) return each;
    }
  }
  return implied;
}

}  // namespace cumemlab
