#pragma once

#include <utility>

namespace cumemlab::explain {

// Marks this thread as being in the tracer, whose lock it may hold. A signal handler can come back in, most
// often by calling exit(), and must then be let through untraced.
class tracer_entry {
 public:
  tracer_entry() : is_first_(!std::exchange(inside, true)) {}
  tracer_entry(const tracer_entry&) = delete;
  tracer_entry& operator=(const tracer_entry&) = delete;
  ~tracer_entry() { inside = !is_first_; }

  explicit operator bool() const { return is_first_; }

 private:
  static inline thread_local bool inside = false;
  bool is_first_;
};

}  // namespace cumemlab::explain
