#pragma once

#include <chrono>
#include <string>

#include "accounting/event.hpp"
#include "accounting/history.hpp"

namespace cumemlab::explain {

// Opens, writes and closes: a program may close descriptors that it does not know. `how` is O_APPEND, O_TRUNC
// or 0. Returns false with errno set.
bool write_to(const std::string& path, int how, const std::string& text);

// This process's history, on disk after every change so that it outlives a SIGKILL. A write that fails is
// made good later, and until then the loss is marked.
class journal {
 public:
  journal(const std::string& folder, bool with_events, bool with_stalls);

  const std::string& stem() const { return stem_; }
  double seconds_at(std::chrono::steady_clock::time_point time) const {
    return std::chrono::duration<double>(time - start_).count();
  }

  void note(const std::string& text);
  // Stamps it with the time.
  void add(snapshot taken);
  void add(const stall& one);
  void log(const event& happened);
  // Writes what is still unwritten: new stalls, and anything that failed. Unless forced, not too often.
  void catch_up(bool is_forced);

 private:
  void rewrite();
  void set_whole(bool is_whole);

  std::string stem_;
  bool with_events_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  history history_;
  bool file_is_whole_ = true;
  bool has_new_stalls_ = false;
  std::size_t appended_ = 0;                        // Bytes since the last rewrite.
  std::chrono::steady_clock::time_point next_try_;  // Rewriting is too slow to fail at for every change.
};

}  // namespace cumemlab::explain
