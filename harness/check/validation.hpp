#pragma once

#include <vector>

#include "corpus/expectations.hpp"
#include "corpus/result.hpp"

namespace cumemlab {

// Refuses expectations that could never be tested: a case or reading that none of these versions of the
// experiment has, a value of the wrong kind, or two behaviours that contradict each other. Throws
// input_error.
void validate(const expectations& expected, const std::vector<const experiment*>& versions);

}  // namespace cumemlab
