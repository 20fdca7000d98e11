#pragma once

#include "replay/diagnosis.hpp"

namespace cumemlab {

struct shrunk_scenario {
  probe::pool_settings pool;
  std::vector<probe::step> steps;  // The last is the first to fail. No block's number is used twice.
  long long divisor = 1;           // What the sizes were divided by, to fit the default allowance.
};

// Cuts the scenario down on the model, keeping the request that fails first and its cause. Empty if the model
// has no failure. The work is bounded, and does not depend on the clock.
std::optional<shrunk_scenario> shrink(const scenario& failing);

}  // namespace cumemlab
