#include "support/junit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/document.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

std::string for_xml(const std::string& text) {
  std::string safe;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("<>&\"\n").find(letter) != std::string_view::npos;
    safe += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return safe;
}

std::string render_case(const junit_case& each) {
  static constexpr std::array elements{"", "failure", "error", "skipped"};
  const std::string start =
      fmt::format(R"(    <testcase classname="{}" name="{}")", for_xml(each.class_name), for_xml(each.name));
  if (each.result == junit_result::passed) return start + "/>\n";
  return fmt::format("{0}>\n      <{1} message=\"{2}\">{2}</{1}>\n    </testcase>\n", start,
                     elements.at(static_cast<std::size_t>(each.result)), for_xml(each.message));
}

}  // namespace

std::string render_junit(const std::vector<junit_suite>& suites) {
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"cumemlab\">\n";
  for (const junit_suite& suite : suites) {
    const auto count = [&](junit_result result) {
      return std::ranges::count(suite.cases, result, &junit_case::result);
    };
    xml +=
        fmt::format("  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n",
                    for_xml(suite.name), suite.cases.size(), count(junit_result::failure),
                    count(junit_result::error), count(junit_result::skipped));
    for (const junit_case& each : suite.cases) xml += render_case(each);
    if (!suite.notes.empty())
      xml += fmt::format("    <system-out>{}</system-out>\n", for_xml(joined(suite.notes, "\n")));
    xml += "  </testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

}  // namespace cumemlab
