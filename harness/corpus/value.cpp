#include "corpus/value.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <regex>

namespace cumemlab {
namespace {

std::int64_t read_size(std::string_view text, bool may_round) {
  constexpr std::size_t longest = 64;
  constexpr long double largest = 1LL << 53;
  static const std::map<std::string, int> shifts{
      {"", 0},           {"b", 0},          {"byte", 0},       {"bytes", 0},     {"kib", 10},
      {"ki", 10},        {"kibibyte", 10},  {"kibibytes", 10}, {"mib", 20},      {"mi", 20},
      {"mebibyte", 20},  {"mebibytes", 20}, {"gib", 30},       {"gi", 30},       {"gibibyte", 30},
      {"gibibytes", 30}, {"tib", 40},       {"ti", 40},        {"tebibyte", 40}, {"tebibytes", 40}};
  // A trace has millions of sizes, nearly all of this simple form.
  std::uint64_t whole = 0;
  if (const auto [end, error] = std::from_chars(text.begin(), text.end(), whole); error == std::errc()) {
    const auto shift = shifts.find(lowercase(trimmed({end, text.end()})));
    if (shift != shifts.end() && whole <= 1ULL << (53 - shift->second))
      return static_cast<std::int64_t>(whole << shift->second);
  }
  // The last choice of separator is a no-break space, which text pasted from a page often holds.
  static const std::regex form(R"(([+-]?(?:\d+\.?\d*|\.\d+|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?))(?:\s|)"
                               "\xc2\xa0"
                               R"()*([a-z]*))");
  const auto refuse = [&](std::string_view cause) {
    return input_error(fmt::format("\"{}\" {}", text.substr(0, longest), cause));
  };
  const std::string lower = lowercase(trimmed(text));
  std::smatch parts;
  if (lower.size() > longest || !std::regex_match(lower, parts, form)) {
    throw refuse(R"(is not a size such as "68 MiB")");
  }
  const auto shift = shifts.find(parts[2]);
  if (shift == shifts.end()) {
    static const std::regex decimal("[kmgt](b|bytes?)?|(kilo|mega|giga|tera)(bytes?)?|(meg|gig)s?");
    throw refuse(std::regex_match(parts[2].str(), decimal)
                     ? "is ambiguous, as it may count in 1000s or 1024s; write KiB, MiB, GiB or bytes"
                     : "has an unknown unit; write B, KiB, MiB, GiB or TiB");
  }
  std::string digits = parts[1];
  if (std::erase(digits, ',') == 1 && shift->second != 0 && digits.find('.') == std::string::npos) {
    throw refuse("is ambiguous, as the comma may be a decimal mark; leave it out or write a point");
  }
  const long double bytes = std::ldexp(std::stold(digits), shift->second);
  if (std::abs(bytes) > largest) throw refuse("is above the limit of 8192 TiB");
  if (bytes != std::trunc(bytes) && parts[2].length() == 0)
    throw refuse("has no unit, and is not a whole number of bytes; write a size such as 22GiB");
  if (bytes != std::trunc(bytes) && (!may_round || shift->second == 0))
    throw refuse("is not a whole number of bytes; give all its digits, or bytes");
  return std::llround(bytes);
}

}  // namespace

std::optional<double> as_number(const value& value) {
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

value median(std::vector<value> samples) {
  std::ranges::sort(samples);
  return samples.at((samples.size() - 1) / 2);
}

std::vector<value> distinct(const std::vector<value>& samples) {
  std::vector<value> values;
  for (const value& sample : samples) {
    if (std::ranges::find(values, sample) == values.end()) values.push_back(sample);
  }
  return values;
}

std::vector<value> representative_values(const std::vector<value>& samples, unit unit) {
  return is_timing(unit) && !samples.empty() ? std::vector{median(samples)} : distinct(samples);
}

std::int64_t parse_size(std::string_view text) { return read_size(text, true); }

std::int64_t parse_amount(std::string_view text) {
  const std::int64_t bytes = parse_size(text);
  if (bytes < 0) throw input_error(fmt::format("the size \"{}\" is negative", text));
  return bytes;
}

std::int64_t parse_exact_size(std::string_view text) { return read_size(text, false); }

std::string format_size(std::int64_t bytes) {
  constexpr std::int64_t kib = 1024;
  constexpr std::int64_t mib = kib * kib;
  const bool large = bytes >= mib || bytes <= -mib;
  if (large && bytes % (64 * kib) == 0) return fmt::format("{} MiB", static_cast<double>(bytes) / mib);
  if (bytes != 0 && bytes % kib == 0) return fmt::format("{} KiB", bytes / kib);
  return fmt::format("{} B", bytes);
}

std::string size_text(std::int64_t bytes) {
  if (std::abs(bytes) >= 10LL << 30) return fmt::format("{:.1f} GiB", static_cast<double>(bytes) / (1 << 30));
  return std::abs(bytes) < 1024 ? format_size(bytes) : rounded_size(bytes);
}

std::string rounded_size(std::int64_t bytes) {
  const bool large = std::abs(bytes) >= 1 << 20;
  return fmt::format("{} {}", std::round(std::ldexp(static_cast<double>(bytes), large ? -20 : -10) * 10) / 10,
                     large ? "MiB" : "KiB");
}

std::string plain_text(const value& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

std::string to_string(const value& value, unit unit) {
  const auto* whole = std::get_if<std::int64_t>(&value);
  if (whole != nullptr && unit == unit::bytes) return format_size(*whole);
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr) return plain_text(value);
  return fmt::format("{:.3g}{}", *real, unit == unit::seconds ? " s" : "");
}

std::string to_string(const stated_value& stated) {
  return stated.is_size ? to_string(stated.value, unit::bytes) : plain_text(stated.value);
}

std::string to_string(const std::vector<value>& samples, unit unit) {
  if (samples.empty()) return "nothing";
  const auto text_of = [&](const value& each) { return to_string(each, unit); };
  return joined(transformed(representative_values(samples, unit), text_of), " / ");
}

}  // namespace cumemlab
