#pragma once

#include <string>
#include <vector>

namespace cumemlab {

enum class junit_result { passed, failure, error, skipped };

struct junit_case {
  std::string class_name;
  std::string name;
  junit_result result = junit_result::passed;
  std::string message;
};

struct junit_suite {
  std::string name;
  std::vector<junit_case> cases;
  std::vector<std::string> notes;
};

std::string render_junit(const std::vector<junit_suite>& suites);

}  // namespace cumemlab
