#pragma once

#include "support/process.hpp"

namespace cumemlab {

struct logged_request {
  std::vector<std::string> arguments;
  settings variables;
  fs::path log;           // Both of its streams are added to this file.
  double stop_after = 0;  // Its group then gets SIGTERM, and half a minute to end. 0 is never.
  double time_limit = 0;  // It is then killed.
};

struct logged_outcome {
  process_outcome process;
  bool was_stopped = false;
};

// For a program that may run for days. Calls `meanwhile` several times a second. Nothing is left of it or its
// descendants when this returns, nor soon after cumemlab is killed. Throws measurement_error.
logged_outcome run_logged(logged_request request, const std::function<void()>& meanwhile);

}  // namespace cumemlab
