#pragma once

#include <string>

#include "bug/reproducer.hpp"
#include "run/target.hpp"

namespace cumemlab {

struct verification {
  std::string not_run_because;  // Empty if it was built and run.
  cumemlab::environment environment;
  std::string transcript;
  reproducer_exit outcome = could_not_run;
};

// Builds the reproducer with its own command and runs it, where there is an nvcc and a GPU.
verification verify(const reproducer& made, bool has_workaround, const installation& installed,
                    const target_options& options);

}  // namespace cumemlab
