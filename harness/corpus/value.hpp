#pragma once

#include <cstdint>
#include <variant>

#include "support/text.hpp"

namespace cumemlab {

CUMEMLAB_NAMED_ENUM(unit, bytes, count, seconds, ratio, outcome)

// Times, and ratios of times, differ from run to run. Everything else should repeat exactly.
inline bool is_timing(unit unit) { return unit == unit::seconds || unit == unit::ratio; }

// A whole number for bytes and counts, a real one for timings, a word for outcomes.
using value = std::variant<std::int64_t, double, std::string>;

// A value as written in expected/, where only a size carries its unit.
struct stated_value {
  cumemlab::value value;
  bool is_size = false;

  bool operator==(const stated_value& other) const { return value == other.value; }
};

// Empty for a word.
std::optional<double> as_number(const value& value);
// The same, with 0 for a word.
inline double number_or_zero(const value& value) { return as_number(value).value_or(0); }
value median(std::vector<value> samples);
// In order of first appearance.
std::vector<value> distinct(const std::vector<value>& samples);
// Those, or for a timing its median alone.
std::vector<value> representative_values(const std::vector<value>& samples, unit unit);

// "68 MiB", "78.9GiB", "2 Gi", "4,000,000 bytes", to the nearest byte. Refuses "68 MB", which has two
// meanings. Throws input_error.
std::int64_t parse_size(std::string_view text);
// The same, and it refuses a negative one.
std::int64_t parse_amount(std::string_view text);
// For expected values and results, which are compared exactly: it refuses what would need rounding.
std::int64_t parse_exact_size(std::string_view text);
// Exact: parse_size gives the same number back.
std::string format_size(std::int64_t bytes);
// For people: "526.8 MiB", "2.3 KiB".
std::string rounded_size(std::int64_t bytes);
// The same for a sentence: "1920 MiB", "70.3 GiB".
std::string size_text(std::int64_t bytes);

std::string to_string(const value& value, unit unit);
std::string to_string(const stated_value& stated);
// "68 MiB", or "68 MiB / 70 MiB" where the samples disagree; the median of a timing.
std::string to_string(const std::vector<value>& samples, unit unit);
// Without a unit or rounding, for programs to read.
std::string plain_text(const value& value);

}  // namespace cumemlab
