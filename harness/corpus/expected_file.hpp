#pragma once

#include "corpus/expectations.hpp"

namespace cumemlab {

constexpr int expected_format = 2;

// Every .json file in the folder. Throws input_error.
expectations_by_name load_expectations(const fs::path& folder);

// Rewrites the "revision" and "figures" of its file, or makes a new one; every other key stays as people
// wrote it. JSON has no place to carry comments over, so a file that has any is first copied, and that path
// is returned.
std::optional<fs::path> save_figures(const expectations& expected);

}  // namespace cumemlab
