#include <algorithm>
#include <cstdlib>

#include "support/document.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

bool is_number(const std::string& text) {
  char* end = nullptr;
  static_cast<void>(std::strtod(text.c_str(), &end));
  return *end == '\0';
}

}  // namespace

std::string csv_field(std::string_view original) {
  std::string text(original);
  if (std::ranges::all_of(text, [](unsigned char byte) { return std::isalnum(byte) != 0; })) return text;
  text = printable(text);
  if (trimmed(text).find_first_of("=+-@") == 0 && !is_number(text)) text.insert(0, "'");
  if (text.find_first_of(",;\"\n") == std::string::npos) return text;
  return '"' + joined(split(text, '"'), "\"\"") + '"';
}

std::string csv_row(const std::vector<std::string>& fields) {
  return joined(transformed(fields, csv_field), ",") + "\n";
}

}  // namespace cumemlab
