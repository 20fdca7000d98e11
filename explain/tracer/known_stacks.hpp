#pragma once

#include <cstdint>
#include <vector>

namespace cumemlab::explain {

// Unwinding takes microseconds, and the same few stacks come up at every call. A stack is the same as an
// earlier one if each return address is where it was then, which takes nanoseconds to see.
class known_stacks {
 public:
  struct frame {
    std::uintptr_t place;  // Of its return address, above the base.
    std::uintptr_t address;
  };

  // What was remembered with the stack that this thread has above `base`; null if nothing was.
  void* find(const char* base) const;
  // Innermost first. It passes over a stack that it could not safely look at again.
  void remember(const char* base, const std::vector<frame>& frames, void* value);
  void clear() { *this = {}; }

 private:
  struct node {
    known_stacks::frame frame{};
    void* value = nullptr;
    std::vector<node> outer;
  };

  node root_;
  std::size_t nodes_ = 0;
};

}  // namespace cumemlab::explain
