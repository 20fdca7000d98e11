#pragma once

#include "check/check_output.hpp"
#include "corpus/installation.hpp"
#include "support/command_line.hpp"

namespace cumemlab {

// The options that the other commands that judge share with `check`.

inline option results_option(std::vector<std::filesystem::path>& paths) {
  return {"RESULTS", &paths, "Result files, and folders to search", "", true};
}

inline option expected_option(std::filesystem::path& folder, const installation& installed) {
  folder = installed.expected();
  return {"--expected", &folder, "Folder of expectations (default: the project's)", "DIR"};
}

inline option strict_option(check_view& view) {
  return {"--strict", &view.strict, "Exit 1 if a reading has no recorded figure"};
}

inline option all_option(check_view& view) {
  return {"--all", &view.every_reading, "List every reading, not only the failures"};
}

}  // namespace cumemlab
