#include "tracer/calls.hpp"

#include <algorithm>

namespace cumemlab::explain {

const call_kind* find_call_kind(std::string_view name) {
  // The forms for a per-thread default stream have callbacks of their own, and the same parameters.
  if (name.ends_with("_ptsz") || name.ends_with("_ptds")) name.remove_suffix(5);
  for (const std::span<const call_kind> kinds : all_calls()) {
    if (const auto found = std::ranges::find(kinds, name, &call_kind::name); found != kinds.end())
      return &*found;
  }
  return nullptr;
}

}  // namespace cumemlab::explain
