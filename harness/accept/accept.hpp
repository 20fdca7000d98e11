#pragma once

#include <string>
#include <vector>

#include "check/judgement.hpp"

namespace cumemlab {

// What one result adds to the expectations.
struct accepted_result {
  const cumemlab::result* result = nullptr;
  std::vector<finding> changed;
  std::size_t added = 0;      // Readings that had no figure.
  std::size_t confirmed = 0;  // Figures that now count this driver among those they were recorded on.
};

struct acceptance {
  std::vector<accepted_result> results;  // Only those that change something.
  expectations_by_name updated;          // Likewise.
  bool changes_behaviour = false;
};

// Writes nothing. Throws measurement_error for a result that failed or is inconclusive, and input_error
// for results that disagree with each other.
acceptance plan_acceptance(const std::vector<judgement>& judgements);

}  // namespace cumemlab
