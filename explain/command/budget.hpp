#pragma once

#include "command/saved_run.hpp"

namespace cumemlab {

// "the program failed"; empty if it succeeded.
std::string state_words(run_state state);

// A ledger with a gap cannot show that a budget was kept. If `is_strict`, neither can one of a program that
// did not run to a good end, or that used no CUDA. Tells why.
exit_code judge_budget(const saved_run& run, const std::optional<std::int64_t>& budget, bool is_strict);

}  // namespace cumemlab
