#pragma once

#include <array>
#include <compare>

#include "support/text.hpp"

namespace cumemlab {

// Compares as numbers, and keeps its text for the leading zeros.
struct driver_version {
  std::string text;
  std::array<int, 3> parts{};

  auto operator<=>(const driver_version& other) const { return parts <=> other.parts; }
  bool operator==(const driver_version& other) const { return parts == other.parts; }
};

// One to three numbers with dots between. Throws input_error.
driver_version parse_driver_version(std::string_view text);

// From `from` up to but not including `below`; a missing end is open.
struct driver_range {
  std::optional<driver_version> from;
  std::optional<driver_version> below;

  bool contains(const driver_version& version) const;
  bool overlaps(const driver_range& other) const;
  bool operator==(const driver_range&) const = default;
};

// ">=580 <595", "any", or a version alone. A short version stands for all that begin with it, so "580" is
// the whole branch and "<=580" includes it. Throws input_error.
driver_range parse_driver_range(std::string_view text);
std::string to_string(const driver_range& range);

}  // namespace cumemlab
