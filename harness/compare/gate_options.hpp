#pragma once

#include "compare/compare.hpp"
#include "support/command_line.hpp"

namespace cumemlab {

struct gate_options {
  std::string fail_on = "any";
  std::string tolerate;
  bool strict = false;

  // Throws input_error.
  gate parsed() const;
};

inline option fail_on_option(gate_options& into) {
  return {"--fail-on", &into.fail_on, "Which differences exit 1 (default: any)", "any|worse"};
}

inline option tolerate_option(gate_options& into) {
  return {"--tolerate", &into.tolerate, "Let a size change by this much, such as 64MiB", "SIZE"};
}

}  // namespace cumemlab
