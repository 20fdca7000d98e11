#pragma once

#include "support/text.hpp"

namespace cumemlab {

// Runs a user's program as if cumemlab were not there: with its streams, its process group and its signal
// dispositions. A signal sent to cumemlab alone is passed on. Returns the status that waitpid gives. Of its
// own files, cumemlab keeps only standard error and `kept_file`.
int run_in_foreground(std::vector<std::string> arguments, const settings& more_variables, int kept_file = -1);

}  // namespace cumemlab
