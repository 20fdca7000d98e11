#pragma once

#include <string>
#include <vector>

#include "corpus/installation.hpp"

namespace cumemlab {

// Python or one of its packages is missing; the message says how to install it.
struct drawing_unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The Python that can draw. Throws drawing_unavailable.
std::string find_python(const installation& installed);

// Runs the installed plots package. Throws input_error for a mistake in a plot, and measurement_error.
void draw(const installation& installed, const std::string& python,
          const std::vector<std::string>& arguments);

}  // namespace cumemlab
