#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/errors.hpp"

namespace cumemlab {

using settings = std::map<std::string, std::string>;
// "a=1,b=2".
std::string to_string(const settings& settings);

std::string_view trimmed(std::string_view text);
std::string lowercase(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");
// "1 case", "2 cases".
std::string counted(std::size_t count, std::string_view noun);

// `*` stands for any run of characters; nothing else is special.
bool matches(std::string_view pattern, std::string_view name);
bool matches_any(const std::vector<std::string>& patterns, std::string_view name);

// The known name that this one may be a misspelling of.
std::optional<std::string> likely_meant(std::string_view name, const std::vector<std::string>& known);
// The end of a message about an unknown name: the likely one, or else all of them.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

// One argument for a POSIX shell, quoted only if it has to be.
std::string shell_word(std::string_view text);

// 64-bit FNV-1a in hexadecimal. It tells versions apart; it is no defence against forgery.
std::string short_hash(std::string_view text);

// For free text on its way into a file that people share: takes out home folders, UUIDs, and this
// machine's host and user names.
std::string without_private_names(std::string text);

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
