#pragma once

#include "support/text.hpp"

namespace cumemlab {

// Makes the folder, and throws input_error if it holds an earlier run. The other ranks of the job that began
// it are no earlier run.
void join_folder(const fs::path& folder);

// Whether no other rank that has joined is still running.
bool leave_folder(const fs::path& folder);

}  // namespace cumemlab
