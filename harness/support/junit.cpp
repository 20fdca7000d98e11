#include <algorithm>
#include <array>
#include <pugixml.hpp>
#include <sstream>

#include "support/document.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

void add_case(pugi::xml_node suite, const junit_case& each) {
  static constexpr std::array elements{"", "failure", "error", "skipped"};
  pugi::xml_node test = suite.append_child("testcase");
  test.append_attribute("classname") = printable(each.class_name).c_str();
  test.append_attribute("name") = printable(each.name).c_str();
  if (each.result == junit_result::passed) return;
  pugi::xml_node cause = test.append_child(elements.at(static_cast<std::size_t>(each.result)));
  cause.append_attribute("message") = printable(each.message).c_str();
  cause.text() = printable(each.message).c_str();
}

}  // namespace

std::string render_junit(const std::vector<junit_suite>& suites) {
  pugi::xml_document xml;
  pugi::xml_node root = xml.append_child("testsuites");
  root.append_attribute("name") = "cumemlab";
  for (const junit_suite& suite : suites) {
    pugi::xml_node node = root.append_child("testsuite");
    node.append_attribute("name") = printable(suite.name).c_str();
    node.append_attribute("tests") = suite.cases.size();
    for (const auto& [name, result] : {std::pair{"failures", junit_result::failure},
                                       {"errors", junit_result::error},
                                       {"skipped", junit_result::skipped}}) {
      node.append_attribute(name) = std::ranges::count(suite.cases, result, &junit_case::result);
    }
    for (const junit_case& each : suite.cases) add_case(node, each);
    if (!suite.notes.empty())
      node.append_child("system-out").text() = printable(joined(suite.notes, "\n")).c_str();
  }
  std::ostringstream text;
  xml.save(text, "  ");
  return std::move(text).str();
}

}  // namespace cumemlab
