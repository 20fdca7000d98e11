#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cumemlab {

// A function, type, constant or macro at file level, with the comment above it.
struct declaration {
  std::string name;
  std::string text;
  bool in_probe = false;  // Inside `namespace probe`.
};

struct source_outline {
  std::string opening_comment;
  std::vector<std::string> system_includes;
  std::vector<declaration> declarations;
};

// Reads clang-formatted code whose only namespace is `probe`, as the experiments and probe headers are.
source_outline outline_of(std::string_view source);

// The declarations that `code` needs, directly or not, in their order and without unused member functions.
std::vector<declaration> needed_by(std::string_view code, const std::vector<declaration>& available);

}  // namespace cumemlab
