#include "probe/state.hpp"

#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

namespace probe {

const char* unit_name(unit unit) {
  switch (unit) {
    case unit::bytes:
      return "bytes";
    case unit::count:
      return "count";
    case unit::seconds:
      return "seconds";
    case unit::ratio:
      return "ratio";
    case unit::outcome:
      break;
  }
  return "outcome";
}

state::state(std::map<std::string, std::string> parameters,
             std::map<std::string, reading_description> readings, bool json)
    : parameters_(std::move(parameters)), readings_(std::move(readings)), json_(json) {}

long long state::number(const std::string& parameter) const { return std::stoll(word(parameter)); }

std::string state::word(const std::string& parameter) const {
  const auto found = parameters_.find(parameter);
  if (found == parameters_.end()) throw std::logic_error("main() declares no parameter " + parameter);
  return found->second;
}

const reading_description& state::declared(const std::string& reading) const {
  const auto found = readings_.find(reading.substr(0, reading.find('[')));
  if (found == readings_.end()) throw std::logic_error("main() declares no reading " + reading);
  return found->second;
}

template <typename Value>
void state::print(const std::string& reading, const Value& value, const std::string& text) const {
  const reading_description& description = declared(reading);
  if (json_) {
    std::cout << nlohmann::ordered_json{
        {"reading", reading}, {"unit", unit_name(description.unit)}, {"value", value}};
  } else {
    std::cout << fmt::format("  {:<40} {:>16}  {}", reading, text, description.meaning);
  }
  std::cout << std::endl;
}

void state::record(const std::string& reading, long long value) {
  constexpr double mib = 1 << 20;
  std::string text = std::to_string(value);
  if (declared(reading).unit == unit::bytes) {
    const bool small = value != 0 && std::abs(static_cast<double>(value)) < mib;
    text = small ? text + " B" : fmt::format("{:.2f} MiB", static_cast<double>(value) / mib);
  }
  print(reading, value, text);
}

void state::record(const std::string& reading, const std::string& outcome) {
  print(reading, outcome, outcome);
}

void state::record_real(const std::string& reading, double value) {
  print(reading, value, fmt::format("{:.4g}", value));
}

void state::doubt(const std::string& reason) {
  if (!std::exchange(in_doubt_, true)) note("inconclusive", reason);
}

void state::skip(const std::string& reason) { throw case_skipped(reason); }

void state::note(const std::string& key, const std::string& text) const {
  if (json_) {
    std::cout << nlohmann::ordered_json{{key, text}}.dump(-1, ' ', false,
                                                          nlohmann::ordered_json::error_handler_t::replace);
  } else {
    std::cout << "  (" << key << ": " << text << ")";
  }
  std::cout << std::endl;
}

}  // namespace probe
