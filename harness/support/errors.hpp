#pragma once

#include <filesystem>
#include <stdexcept>

namespace cumemlab {

namespace fs = std::filesystem;

// Scripts are written against these.
enum exit_code : int {
  exit_unchanged = 0,
  exit_changed = 1,
  exit_bad_input = 2,
  exit_not_measured = 3,
  exit_no_gpu = 77,
};

struct input_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct measurement_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct no_gpu_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace cumemlab
