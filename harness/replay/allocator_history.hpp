#pragma once

#include <string>
#include <vector>

#include "probe/scenario.hpp"

namespace cumemlab {

// What PyTorch's allocator did with one step, as read_history.py writes it. A stream stands for one stream
// within one pool, and `trim` for empty_cache().
struct recorded_step {
  long long op, stream, block, bytes;
  long long event;    // 0 for a block that was live before the first.
  long long address;  // 0 if it was refused.
  // The segment that was made for it, if one was. For a block from before, `extent` is the block's own size.
  long long segment, extent;
  long long let_go_after;  // The step after which it only awaited other streams; 0 if it never did.

  probe::step step() const {
    return {static_cast<probe::operation>(op), static_cast<int>(stream), static_cast<int>(block), 0, bytes};
  }
};

struct recorded_segment {
  long long stream = 0, address = 0, bytes = 0;
  long long base = 0;  // Of an expandable one's range of addresses.
  bool is_small = false;
};

struct allocator_history {
  std::string conf;  // Its own settings.
  std::vector<recorded_step> steps;
  std::vector<recorded_segment> segments;  // That it had before the first event.
  std::vector<bool> is_private;            // By stream.
  long long room = 0;                      // As its refusals show it; 0 if it had none.
  long long room_below = 0;                // Where that was a memory fraction of unknown size, a bound on it.
  bool room_is_card = false;
  std::vector<std::pair<std::string, long long>> peak_lines;

  bool begins_late() const { return !segments.empty(); }
};

}  // namespace cumemlab
