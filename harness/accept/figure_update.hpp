#pragma once

#include <vector>

#include "corpus/expectations.hpp"

namespace cumemlab {

// Makes one reading's figures say `observed.value` for this environment's driver, and leaves what they say
// of every other recorded driver as it was. A range is split only where the value changes.
// `observed.terms` gives the scope for a new figure, and whether the value breaks a behaviour.
void fold_in(std::vector<figure>& figures, const environment& environment, const figure& observed);

}  // namespace cumemlab
