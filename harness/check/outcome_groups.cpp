#include <algorithm>
#include <unordered_map>

#include "check/check_output.hpp"

namespace cumemlab {
namespace {

std::string outcome_of(const judgement& judged) {
  const result& each = *judged.result;
  std::string text = joined(
      {environment_folder(each.environment), each.experiment.name, std::to_string(each.experiment.revision)},
      "\n");
  for (const finding& found : judged.findings) {
    text.append(1, '\n').append(found.case_id).append(1, '\n').append(found.observed.name);
    text.append(1, '\n').append(1, static_cast<char>(found.verdict));
    if (!is_conclusive(found.verdict)) text += found.detail;
    if (is_timing(found.observed.unit)) continue;
    for (const value& one : distinct(found.observed.values)) text.append(1, ' ').append(plain_text(one));
  }
  for (const claim_finding& claim : judged.claims) text += static_cast<char>(claim.status);
  return text;
}

}  // namespace

std::vector<outcome_group> group_by_outcome(const std::vector<judgement>& judgements,
                                            const peer_review& peers) {
  std::vector<outcome_group> groups;
  std::unordered_map<std::string, std::size_t> places;
  for (const judgement& judged : judgements) {
    const auto [place, is_new] = places.try_emplace(outcome_of(judged), groups.size());
    if (is_new) groups.push_back({&judged});
    std::ranges::copy(peers.run_names.at(judged.result), std::back_inserter(groups[place->second].runs));
  }
  for (outcome_group& group : groups) std::ranges::sort(group.runs);
  return groups;
}

}  // namespace cumemlab
