#include <algorithm>

#include "check/judge.hpp"

namespace cumemlab {
namespace {

// Returns whether the test was carried out in full.
bool apply(const condition& test, const std::vector<finding>& findings,
           std::vector<claim_evidence>& against) {
  std::vector<std::string> tested;
  bool all_sound = true;
  for (const finding& each : findings) {
    if (!test.covers(each.case_id, each.observed.name)) continue;
    all_sound = all_sound && is_conclusive(each.verdict);
    if (!is_conclusive(each.verdict)) continue;
    tested.push_back(each.case_id);
    if (!test.holds_for(median(each.observed.values)))
      against.push_back({each.case_id, each.observed, &test});
  }
  return all_sound && std::ranges::all_of(test.cases, [&](const std::string& pattern) {
           return std::ranges::any_of(tested, [&](const std::string& id) { return matches(pattern, id); });
         });
}

}  // namespace

std::vector<claim_finding> test_claims(const std::vector<claim>& claims,
                                       const std::vector<finding>& findings) {
  std::vector<claim_finding> all;
  for (const claim& each : claims) {
    claim_finding& found = all.emplace_back(claim_finding{&each});
    bool complete = !each.tests.empty();
    for (const condition& test : each.tests) complete = apply(test, findings, found.against) && complete;
    if (complete) found.status = claim_status::upheld;
    if (!found.against.empty()) found.status = claim_status::contradicted;
  }
  return all;
}

}  // namespace cumemlab
