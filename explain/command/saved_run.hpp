#pragma once

#include "accounting/history.hpp"
#include "support/text.hpp"

namespace cumemlab {

// What the explained processes left in a folder.
struct saved_run {
  std::vector<explain::history> processes;  // In order of rank, then of file.
  std::vector<std::string> losses;          // A sentence for each journal that is behind, empty or missing.
  std::vector<std::string> damage;          // The same for each that cannot be read.

  bool is_empty() const { return processes.empty() && losses.empty() && damage.empty(); }
};

// The files that explained processes wrote there with that suffix, in order of name.
std::vector<fs::path> process_files(const fs::path& folder, std::string_view suffix);

// `unmarked` has the cause of each loss that a process could not mark there, by the mark's file name.
saved_run load_run(const fs::path& folder, settings unmarked = {});

// "python3 (process 12)", or "rank 3, python3 (process 12)".
std::string name_of(const explain::history& process);

// As users know it, for a name that the first release gave.
std::string library_name(const std::string& owner);

// The last time that it ran out on that device, and whether the program got past that.
struct last_failure {
  const explain::snapshot* at = nullptr;
  std::size_t count = 0;
  bool is_recovered = false;
  explain::failure_facts facts;
  explain::ledger held;  // With what PyTorch said just afterwards.
  explain::verdict verdict;
};
std::optional<last_failure> last_failure_of(const explain::history& process, int device);

std::vector<const explain::snapshot*> moments_of(const explain::history& process, int device,
                                                 explain::occasion kind);

}  // namespace cumemlab
