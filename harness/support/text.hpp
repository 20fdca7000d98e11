#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/enum_names.hpp"
#include "support/errors.hpp"

namespace cumemlab {

using settings = std::map<std::string, std::string>;
// "a=1" and "b=2".
std::vector<std::string> assignments(const settings& settings);
// "a=1,b=2".
std::string to_string(const settings& settings);

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
// A letter, a digit, an underscore, or one of `also`.
bool is_name_character(char letter, std::string_view also = "");
bool has_only_name_characters(std::string_view text, std::string_view also);
std::string_view trimmed(std::string_view text);
std::string lowercase(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");
// "0-3, 7", for ranks in order.
std::string ranges_text(const std::vector<std::string>& numbers);
// "a, b, c and 9 more".
std::string some_of(const std::vector<std::string>& names);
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

// What `make` makes of each item, in order.
template <typename Items, typename Make>
auto transformed(const Items& items, Make make) {
  std::vector<std::decay_t<decltype(std::invoke(make, *std::begin(items)))>> made;
  std::transform(std::begin(items), std::end(items), std::back_inserter(made), std::ref(make));
  return made;
}

// Puts the place, such as an option's name, before the complaint of a parser.
template <typename Parser>
auto parsed_at(std::string_view place, const std::string& text, Parser parse) try {
  return parse(text);
} catch (const input_error& error) {
  throw input_error(fmt::format("{}: {}", place, error.what()));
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
