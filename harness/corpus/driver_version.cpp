#include "corpus/driver_version.hpp"

#include <algorithm>

namespace cumemlab {
namespace {

// The first version that no longer begins with this one.
driver_version successor(const driver_version& version) {
  std::vector<std::string> parts = split(version.text, '.');
  parts.back() = fmt::format("{:0{}}", version.parts.at(parts.size() - 1) + 1, parts.back().size());
  return parse_driver_version(joined(parts, "."));
}

std::string_view take_while(std::string_view& text, std::string_view letters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

driver_version parse_driver_version(std::string_view text) {
  std::string plain = lowercase(trimmed(text));
  if (plain.starts_with('v') || plain.starts_with('r')) plain.erase(0, 1);
  const std::vector<std::string> parts = split(plain, '.');
  const auto is_number = [](const std::string& part) {
    return !part.empty() && part.size() <= 6 && std::ranges::all_of(part, is_digit);
  };
  if (parts.size() > 3 || !std::ranges::all_of(parts, is_number)) {
    throw input_error(fmt::format("\"{}\" is not a driver version such as 580.95.05", text));
  }
  driver_version version{plain};
  for (std::size_t i = 0; i < parts.size(); ++i) version.parts.at(i) = std::stoi(parts[i]);
  return version;
}

bool driver_range::contains(const driver_version& version) const {
  return (!from || *from <= version) && (!below || version < *below);
}

bool driver_range::overlaps(const driver_range& other) const {
  return (!from || !other.below || *from < *other.below) && (!other.from || !below || *other.from < *below);
}

driver_range parse_driver_range(std::string_view text) {
  const std::string lower = lowercase(trimmed(text));
  if (lower == "any" || lower == "*") return {};
  const auto refuse = [&](std::string_view cause) {
    return input_error(fmt::format(R"("{}" is not a driver range such as ">=580 <595": {})", text, cause));
  };
  driver_range range;
  std::string_view rest = lower;
  do {
    const std::string_view sign = take_while(rest, "<>=");
    take_while(rest, " \t");
    const std::string_view digits = take_while(rest, "vr0123456789.");
    take_while(rest, " \t,");
    if (digits.empty()) throw refuse("a version is missing");
    const driver_version version = parse_driver_version(digits);
    const bool exact = sign.empty() || sign == "=" || sign == "==";
    const bool lower_end = exact || sign == ">=" || sign == ">";
    const bool upper_end = exact || sign == "<=" || sign == "<";
    if (!lower_end && !upper_end) throw refuse(fmt::format("unknown sign {}", sign));
    if ((lower_end && range.from) || (upper_end && range.below)) throw refuse("it gives one end twice");
    if (lower_end) range.from = sign == ">" ? successor(version) : version;
    if (upper_end) range.below = sign == "<" ? version : successor(version);
  } while (!rest.empty());
  if (!range.overlaps(range)) throw refuse("no version lies in it");
  return range;
}

std::string to_string(const driver_range& range) {
  std::vector<std::string> ends;
  if (range.from) ends.push_back(">=" + range.from->text);
  if (range.below) ends.push_back("<" + range.below->text);
  return ends.empty() ? "any" : joined(ends, " ");
}

}  // namespace cumemlab
