#pragma once

#include <filesystem>

#include "corpus/result.hpp"
#include "run/target.hpp"

namespace cumemlab {

// Runs one case once, in a fresh process. Whatever goes wrong with it is in the repetition's status.
repetition run_case(const std::filesystem::path& program, const experiment& described,
                    const experiment_case& chosen, const target& target);

// Runs the cases, which have the same variables and no overrides, once each in one process. Returns a
// repetition for each of those that completed before any did not.
std::vector<repetition> run_together(const std::filesystem::path& program, const experiment& described,
                                     const std::vector<experiment_case*>& cases, const target& target);

}  // namespace cumemlab
