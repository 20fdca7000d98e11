#pragma once

#include "accounting/history.hpp"
#include "command/command_record.hpp"
#include "corpus/result.hpp"

namespace cumemlab {

// What the explained processes left in a folder.
struct saved_run {
  std::vector<explain::history> processes;  // In order of rank, then of file; earlier attempts come last.
  std::vector<explain::gap> gaps;           // Its processes' too, each as a whole sentence.
  run_state state = run_state::succeeded;   // The worst of its commands'.

  bool is_empty() const { return processes.empty() && gaps.empty(); }
};

struct process_on_gpu {
  const explain::history* process;
  int device;
  const explain::snapshot* peak = &peak_of(*process, device);
  const explain::snapshot* end = &end_of(*process, device);
};
// Each process with each GPU that it used.
std::vector<process_on_gpu> all_on_gpus(const saved_run& run);
// Without those whose rank has started again.
std::vector<process_on_gpu> current_on_gpus(const saved_run& run);

// The files that explained processes wrote there with that suffix and `wanted` in their names, in order.
std::vector<fs::path> process_files(const fs::path& folder, std::string_view suffix,
                                    std::string_view wanted = "");

// `own` stands in for that command's record in the folder, which may lack it. Throws input_error.
saved_run load_run(const fs::path& folder, const std::optional<command_record>& own = std::nullopt);
// Reads only that command's files, so that a rank's cost does not follow the size of its job.
saved_run load_own_run(const fs::path& folder, const command_record& own);

// The reasons of its gaps; with a kind, of those alone.
std::vector<std::string> reasons_of(const saved_run& run,
                                    std::optional<explain::gap_kind> kind = std::nullopt);
// The process and device with the highest peak; null if there is no ledger.
std::pair<const explain::history*, const explain::snapshot*> highest_peak(const saved_run& run);

// "python3 (process 12)", or "rank 3, python3 (process 12)".
std::string name_of(const explain::history& process);

// As users know it, for a name that the first release gave.
std::string library_name(const std::string& owner);

std::vector<const explain::snapshot*> moments_of(const explain::history& process, int device,
                                                 explain::occasion kind);

// Adds the run to a workload's result as one more repetition, with its sites, libraries and variables.
void add_repetition(result& into, const saved_run& run, bool was_stopped = false);

}  // namespace cumemlab
