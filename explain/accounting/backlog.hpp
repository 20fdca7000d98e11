#pragma once

#include <pthread.h>

#include <array>
#include <atomic>

#include "accounting/history.hpp"

namespace cumemlab::explain {

// The snapshots that a process has taken and not yet written, in memory that it shares with the command. If
// the process is killed, the command finishes its journal from here. All zeros is an empty one.
struct backlog {
  // One half fills while the other is being written.
  struct half {
    std::atomic<std::uint32_t> used;
    std::atomic<bool> is_partial;
    std::array<char, 1 << 19> bytes;

    // False if there is no room.
    bool add(const snapshot& taken);
    void clear();
  };

  pthread_mutex_t alive;  // Robust, and held for the life of the process.
  std::atomic<bool> has_written, has_failed_to_write, is_closed;
  std::atomic<int> gap_kind_plus_one;
  std::array<char, 256> gap_reason;
  std::array<half, 2> halves;

  // Keeps the first.
  void add(const gap& found);
  // For a thread that never ends.
  void hold_alive();
  bool has_died();
  // Adds what the journal lacks, and a gap if some of that is lost.
  void finish(history& process) const;
};

}  // namespace cumemlab::explain
