#pragma once

#include <optional>
#include <string>
#include <vector>

#include "accounting/failure.hpp"

namespace cumemlab::explain {

CUMEMLAB_NAMED_ENUM(occasion, change, mark, failure)

struct snapshot {
  double seconds = 0;  // Since CUDA started in the process.
  explain::occasion occasion = occasion::change;
  std::string label;  // A mark's name, or the call that ran out of memory.
  explain::ledger ledger;
  std::optional<failure_facts> failure;

  bool operator==(const snapshot&) const = default;
};

// The last is a wait that the program asked for.
CUMEMLAB_NAMED_ENUM(stall_kind, free, pageable_copy, first_launch, full_queue, synchronization)

// The calls of one kind at one site that blocked their thread.
struct stall {
  stall_kind kind = stall_kind::free;
  std::string call;
  std::string owner;
  std::string site;
  std::int64_t count = 0;
  double seconds = 0;
  double longest = 0;
  double longest_at = 0;

  bool operator==(const stall&) const = default;
};

// The best setting that `replay` has found for a recorded history of PyTorch's.
struct setting_prediction {
  std::string conf;
  bool helps = false;
  bool is_approximate = false;
  std::int64_t margin = 0;
  std::int64_t retries = 0;

  bool operator==(const setting_prediction&) const = default;
};

// The ways in which a ledger can lack some of what its program held.
CUMEMLAB_NAMED_ENUM(gap_kind, not_traced, stopped, device_left_out, meter_failed, unseen_context, not_written,
                    cut_short, damaged, rank_missing)

struct gap {
  gap_kind kind = gap_kind::not_traced;
  std::string reason;

  bool operator==(const gap&) const = default;
};

// What is known of one process.
struct history {
  std::int64_t pid = 0;
  std::string program;
  std::vector<std::string> notes;                // Why figures are missing or weaker.
  std::vector<snapshot> snapshots;               // In order of time, all devices together.
  std::string rank;                              // In its job, if a launcher gave it one.
  std::string started_by;                        // Tells apart the `explain` commands that share a folder.
  std::optional<std::vector<stall>> stalls;      // Empty unless they were looked for.
  std::vector<gap> gaps;                         // Each has a note too.
  std::map<std::string, std::string> variables;  // Those of its environment that bear on memory.
  std::map<std::string, std::string> versions;   // Of its libraries; under "libcuda", the driver's path.
  double began = 0, ended = 0;                   // In seconds since 1970; 0 if it is not known.
  bool died_of_memory = false;                   // Its last exception was a framework's refusal.
  std::vector<look> looks;                       // Inside its frameworks, in order of time.
  int restart = 0;                               // How many attempts of its job came before.
  bool is_open = false;                          // More may follow.
  bool is_cut = false;                           // Its file ends before it should.

  // These are in no journal.
  bool ended_badly = false;  // Its command's program did.
  bool is_running = false;
  std::optional<setting_prediction> prediction;
  bool is_replaced = false;  // Its rank has started again.

  bool operator==(const history&) const = default;
};

constexpr std::size_t most_snapshots = 2048;
constexpr std::size_t marks_kept = 256;
constexpr std::size_t failures_kept = 16;

double seconds_since_1970();
// Nothing more will be added.
void close_history(history& process, double ended);
// Each is kept once, up to a limit.
void add_note(history& process, const std::string& text);
void add_gap(history& process, const gap& found);
// Keeps a few dozen: for each GPU and framework the last peak and failure, the fullest, and a spread in time.
void add_look(history& process, look seen);
// To the group of its kind, call and site.
void add_stall(history& process, const stall& more);

std::vector<int> devices_in(const history& process);
// Of those with the highest meter, the one with the least that is idle or unexplained, and then the most
// tensors.
const snapshot& peak_of(const history& process, int device);
// The last with a context, since tearing CUDA down at exit would hide what the program still held.
const snapshot& end_of(const history& process, int device);

// Keeps them only at marks, failures, peaks and ends, and at a few moments between, which show growth.
void drop_needless_sites(history& process);

// Makes room: keeps each device's peak, end and most outside its frameworks, the highest and last point of
// each stretch of time, and the earliest and latest marks and failures.
void thin(history& process);

}  // namespace cumemlab::explain
