#include "tracer/known_stacks.hpp"

#include <pthread.h>

#include <algorithm>

namespace cumemlab::explain {
namespace {

// None on a stack that is not the thread's own, such as a coroutine's.
std::uintptr_t room_above(const char* base) {
  thread_local void* lowest = nullptr;
  thread_local std::size_t size = 0;
  thread_local bool is_known = false;
  if (pthread_attr_t facts; !is_known && pthread_getattr_np(pthread_self(), &facts) == 0) {
    pthread_attr_getstack(&facts, &lowest, &size);
    pthread_attr_destroy(&facts);
  }
  is_known = true;
  const std::uintptr_t below =
      reinterpret_cast<std::uintptr_t>(base) - reinterpret_cast<std::uintptr_t>(lowest);
  return below < size ? size - below : 0;
}

// Where the stack is another one, this reads whatever its frames keep there.
__attribute__((no_sanitize("address", "thread"))) bool is_there(const known_stacks::frame& frame,
                                                                const char* base, std::uintptr_t room) {
  return frame.place < room && *reinterpret_cast<const std::uintptr_t*>(base + frame.place) == frame.address;
}

}  // namespace

void* known_stacks::find(const char* base) const {
  const std::uintptr_t room = room_above(base);
  const node* at = &root_;
  while (at->value == nullptr) {
    const auto next =
        std::ranges::find_if(at->outer, [&](const node& each) { return is_there(each.frame, base, room); });
    if (next == at->outer.end()) return nullptr;
    at = &*next;
  }
  return at->value;
}

void known_stacks::remember(const char* base, const std::vector<frame>& frames, void* value) {
  constexpr std::size_t most_nodes = 1 << 16;
  const std::uintptr_t room = room_above(base);
  if (frames.empty() ||
      !std::ranges::all_of(frames, [&](const frame& each) { return is_there(each, base, room); }))
    return;
  if (nodes_ > most_nodes) clear();
  node* at = &root_;
  for (const frame& each : frames) {
    const auto next = std::ranges::find_if(at->outer, [&](const node& known) {
      return known.frame.place == each.place && known.frame.address == each.address;
    });
    nodes_ += next == at->outer.end() ? 1 : 0;
    at = next != at->outer.end() ? &*next : &at->outer.emplace_back(node{each});
  }
  at->value = value;
}

}  // namespace cumemlab::explain
