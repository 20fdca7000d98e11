#pragma once

#include <filesystem>

#include "corpus/result.hpp"
#include "run/target.hpp"

namespace cumemlab {

// Runs one case once, in a fresh process. Whatever goes wrong with it is in the repetition's status.
repetition run_case(const std::filesystem::path& program, const experiment& described,
                    const experiment_case& chosen, const target& target);

}  // namespace cumemlab
