#include "support/text.hpp"

#include <fnmatch.h>

#include <cctype>
#include <cstdint>
#include <numeric>

namespace cumemlab {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

}  // namespace

bool is_name_character(char letter, std::string_view also) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' ||
         also.find(letter) != std::string_view::npos;
}

bool has_only_name_characters(std::string_view text, std::string_view also) {
  return std::ranges::all_of(text, [&](char letter) { return is_name_character(letter, also); });
}

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
  };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t most = 8;
  if (names.size() <= most) return joined(names);
  return fmt::format("{} and {} more", joined({names.begin(), names.begin() + most}), names.size() - most);
}

std::string ranges_text(const std::vector<std::string>& numbers) {
  const auto follows = [&](std::size_t i) {
    return i > 0 && i < numbers.size() &&
           numbers[i] == std::to_string(std::strtoul(numbers[i - 1].c_str(), nullptr, 10) + 1);
  };
  std::string text;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (!follows(i) || !follows(i + 1))
      text += (i == 0 ? "" : follows(i) && follows(i - 1) ? "-" : ", ") + numbers[i];
  }
  return text;
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool matches(std::string_view pattern, std::string_view name) {
  if (pattern.find('*') == std::string_view::npos) return pattern == name;
  std::string literal;
  for (const char letter : pattern) literal.append(letter == '*' ? "" : "\\").push_back(letter);
  return fnmatch(literal.c_str(), std::string(name).c_str(), 0) == 0;
}

bool matches_any(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches(pattern, name); });
}

std::optional<std::string> likely_meant(std::string_view name, const std::vector<std::string>& known) {
  const auto distance = [&](const std::string& other) { return edit_distance(lowercase(name), other); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  return nearest != known.end() && distance(*nearest) <= 2 ? std::optional(*nearest) : std::nullopt;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& known) {
  if (const auto meant = likely_meant(name, known)) return fmt::format("did you mean \"{}\"?", *meant);
  return known.empty() ? "there are none" : "choose from " + joined(known);
}

std::string shell_word(std::string_view text) {
  if (!text.empty() && has_only_name_characters(text, "-+=:,./")) return std::string(text);
  return "'" + joined(split(text, '\''), R"('\'')") + "'";
}

std::string short_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

std::vector<std::string> assignments(const settings& settings) {
  return transformed(settings, [](const auto& each) { return each.first + "=" + each.second; });
}

std::string to_string(const settings& settings) { return joined(assignments(settings), ","); }

}  // namespace cumemlab
