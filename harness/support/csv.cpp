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

std::string csv_field(const std::string& original) {
  std::string text = printable(original);
  if (trimmed(text).find_first_of("=+-@") == 0 && !is_number(text)) text.insert(0, "'");
  if (text.find_first_of(",;\"\n") == std::string::npos) return text;
  return '"' + joined(split(text, '"'), "\"\"") + '"';
}

}  // namespace

std::string csv_row(const std::vector<std::string>& fields) {
  std::vector<std::string> safe;
  safe.reserve(fields.size());
  for (const std::string& field : fields) safe.push_back(csv_field(field));
  return joined(safe, ",") + "\n";
}

}  // namespace cumemlab
