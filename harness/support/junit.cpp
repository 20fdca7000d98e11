#include <algorithm>
#include <array>
#include <pugixml.hpp>
#include <sstream>

#include "support/console.hpp"
#include "support/document.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

void add_time(pugi::xml_node node, double seconds) {
  node.append_attribute("time") = fmt::format("{:.3f}", seconds).c_str();
}

void add_case(pugi::xml_node suite, const junit_case& each) {
  static constexpr std::array elements{"", "failure", "error", "skipped"};
  pugi::xml_node test = suite.append_child("testcase");
  test.append_attribute("classname") = printable(each.class_name).c_str();
  test.append_attribute("name") = printable(each.name).c_str();
  add_time(test, each.seconds);
  if (each.result == junit_result::passed) return;
  pugi::xml_node cause = test.append_child(elements.at(static_cast<std::size_t>(each.result)));
  cause.append_attribute("message") = printable(each.message).c_str();
  cause.text() = printable(each.message).c_str();
}

void print_suite(const junit_suite& suite) {
  pugi::xml_document xml;
  pugi::xml_node node = xml.append_child("testsuite");
  node.append_attribute("name") = printable(suite.name).c_str();
  node.append_attribute("tests") = suite.cases.size();
  for (const auto& [name, result] : {std::pair{"failures", junit_result::failure},
                                     {"errors", junit_result::error},
                                     {"skipped", junit_result::skipped}}) {
    node.append_attribute(name) = std::ranges::count(suite.cases, result, &junit_case::result);
  }
  double seconds = 0;
  for (const junit_case& each : suite.cases) {
    add_case(node, each);
    seconds += each.seconds;
  }
  add_time(node, seconds);
  if (!suite.notes.empty())
    node.append_child("system-out").text() = printable(joined(suite.notes, "\n")).c_str();
  std::ostringstream text;
  node.print(text, "  ", pugi::format_default, pugi::encoding_utf8, 1);
  print(text.view());
}

}  // namespace

void print_junit(const std::function<void(const junit_sink&)>& produce) {
  print("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"cumemlab\">\n");
  produce(print_suite);
  print("</testsuites>\n");
}

}  // namespace cumemlab
