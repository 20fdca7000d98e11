#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

}  // namespace cumemlab
