#pragma once

#include <chrono>
#include <string>

#include "accounting/event.hpp"
#include "accounting/history.hpp"

namespace cumemlab::explain {

// This process's history, on disk after every change so that it outlives a SIGKILL. No file is kept open,
// since a program may close descriptors that it does not know. A write that fails is made good later.
class journal {
 public:
  journal(const std::string& folder, bool with_events);

  void note(const std::string& text);
  void add(occasion why, const std::string& label, const ledger& held);
  void log(const event& happened) const;

 private:
  void rewrite();

  std::string stem_;
  bool with_events_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  history history_;
  bool file_is_whole_ = false;
  std::chrono::steady_clock::time_point next_try_;  // Rewriting is too slow to fail at for every change.
};

}  // namespace cumemlab::explain
