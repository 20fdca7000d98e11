#pragma once

#include <istream>

#include "corpus/installation.hpp"
#include "replay/allocator_history.hpp"
#include "replay/scenario.hpp"

namespace cumemlab {

constexpr std::uintmax_t largest_trace_bytes = 8ULL << 30U;

CUMEMLAB_NAMED_ENUM(input_kind, scenario, rmm_log, pytorch_snapshot)

// What PyTorch's own allocator did.
struct pytorch_facts {
  long long device = 0;
  long long peak_reserved = 0;
  long long room_at_failure = 0;  // What it could have when it first ran out, if it did.
};

struct replay_input {
  input_kind kind = input_kind::scenario;
  cumemlab::scenario scenario;
  long long first_refused_line = 0;  // Where the traced program itself ran out.
  std::optional<pytorch_facts> pytorch;
  std::vector<std::string> notes;
  std::shared_ptr<const allocator_history> history;  // Of a snapshot that was read for PyTorch's allocator.
};

// Each throws an input_error that names the line and the cause.
replay_input read_typed_scenario(std::istream& text, const std::string& file);
replay_input read_rmm_log(std::istream& text, const std::string& file);

// Whether the line names the columns of RMM's log.
bool is_rmm_header(std::string_view line);

// Tells the three apart by content, in a file or a pipe, compressed or not. Of a snapshot it takes the
// history of that device if it has one, else of the one that ran out, else the longest.
replay_input read_replay_input(const installation& installed, const fs::path& file, int device,
                               bool for_pytorch = false);

// A size that is positive.
long long parse_limit(std::string_view text);

}  // namespace cumemlab
