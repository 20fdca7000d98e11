#pragma once

#include "corpus/expectations.hpp"
#include "corpus/installation.hpp"

namespace cumemlab {

// Format 2 added "revision", and format 3 "ranks".
constexpr int expected_format = 3;

// Every .json file in the folder. Throws input_error.
expectations_by_name load_expectations(const fs::path& folder);

// For their costs and for what counts as better: the installed files, unless the user's own say either.
// The user's ranks come before the installed ones, which cover the rest.
expectations_by_name corpus_data(const installation& installed, const expectations_by_name& own = {});

// Rewrites the "revision" and "figures" of each one's file, or makes a new one; every other key stays as
// people wrote it. JSON has no place to carry comments over, so a file that has any is copied. Returns a
// message for each.
std::vector<std::string> save_figures(const expectations_by_name& updated);

}  // namespace cumemlab
