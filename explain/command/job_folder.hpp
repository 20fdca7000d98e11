#pragma once

#include "accounting/launchers.hpp"
#include "support/text.hpp"

namespace cumemlab {

// For a program that no launcher started. Makes the folder, and throws input_error if it holds an earlier
// run.
void claim_folder(const fs::path& folder);

// Makes the folder, and returns how many attempts came before this rank's. A rank of another job, or one that
// comes again, begins a new attempt. Throws std::runtime_error.
int join_folder(const fs::path& folder, const explain::job_member& member, const std::string& command);

// Whether no other rank that has joined is still running. Throws std::runtime_error.
bool leave_folder(const fs::path& folder, const std::string& command);

struct listed_rank {
  std::string rank;
  int restart = 0;
  std::string command;  // Empty in older files.
  bool is_replaced = false;
};
// None if the folder is no job's. Throws input_error.
std::vector<listed_rank> ranks_in(const fs::path& folder);

}  // namespace cumemlab
