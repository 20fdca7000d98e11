#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "support/errors.hpp"
#include "support/text.hpp"

namespace cumemlab {

// An enum gets these by declaring names_of(Enum), which lists its names in order.
template <typename Enum>
concept named_enum = requires(Enum value) {
  names_of(value);
};

template <named_enum Enum>
std::string to_string(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

template <named_enum Enum>
Enum parse_enum(std::string_view text) {
  const std::vector<std::string> names = names_of(Enum{});
  const std::string plain = lowercase(trimmed(text));
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (lowercase(names[i]) == plain) return static_cast<Enum>(i);
  }
  throw input_error(fmt::format("unknown word \"{}\"; {}", text, suggestion(text, names)));
}

}  // namespace cumemlab
