#pragma once

#include "command/saved_run.hpp"
#include "corpus/result.hpp"

namespace cumemlab {

// Adds the run to a workload's result as one more repetition, with its sites, libraries and variables.
void add_repetition(result& into, const saved_run& run, bool was_stopped = false);

}  // namespace cumemlab
