#pragma once

#include <csignal>

namespace cumemlab {

// Puts off every signal that can be put off until the end of its scope.
class held_signals {
 public:
  held_signals() {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before_);
  }
  held_signals(const held_signals&) = delete;
  held_signals& operator=(const held_signals&) = delete;
  ~held_signals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  const sigset_t& before() const { return before_; }

 private:
  sigset_t before_{};
};

}  // namespace cumemlab
