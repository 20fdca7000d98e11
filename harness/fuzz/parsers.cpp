#include "parsers.hpp"
#include "corpus/result_file.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

template <typename Parse, typename Print>
void round_trip(std::string_view text, Parse parse, Print print) {
  std::optional<decltype(parse(text))> first;
  try {
    first = parse(text);
  } catch (const input_error&) {
    return;
  }
  const std::string printed = print(*first);
  if (parse(printed) != *first) throw std::logic_error("it reads as something else when printed: " + printed);
}

std::tuple<std::string, unit, value> parse_reading(std::string_view text) {
  const reading taken = read_reading(json_node::parse(text, "input"), "name");
  return {taken.name, taken.unit, taken.value};
}

std::string print_reading(const std::tuple<std::string, unit, value>& taken) {
  const auto& [name, unit, value] = taken;
  return to_text({{"name", name}, {"unit", to_string(unit)}, {"value", to_json(value)}});
}

}  // namespace

void exercise_parsers(std::string_view text) {
  round_trip(text, parse_size, format_size);
  round_trip(text, parse_driver_version, [](const driver_version& version) { return version.text; });
  round_trip(text, parse_driver_range, [](const driver_range& range) { return to_string(range); });
  round_trip(text, parse_reading, print_reading);
}

}  // namespace cumemlab
