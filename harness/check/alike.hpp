#pragma once

#include <string>
#include <vector>

#include "check/judgement.hpp"
#include "compare/peers.hpp"

namespace cumemlab {

// Runs of one experiment in one environment that came out the same, times aside. People need to see one.
struct alike {
  const judgement* first = nullptr;
  std::vector<std::string> runs;
};

// In order of first appearance.
std::vector<alike> group_alike(const std::vector<judgement>& judgements, const peer_review& peers);

}  // namespace cumemlab
