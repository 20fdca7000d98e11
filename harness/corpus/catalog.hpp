#pragma once

#include <map>
#include <string>
#include <vector>

#include "corpus/installation.hpp"
#include "corpus/result.hpp"

namespace cumemlab {

// In alphabetical order; empty in a build without CUDA.
std::vector<std::string> installed_experiments(const installation& installed);

// A shipped recording of each experiment, by name. It stands in where the program cannot be asked.
std::map<std::string, std::filesystem::path> recorded_experiments(const installation& installed);

// The program lacks a shared library, such as cuBLAS, that other experiments do without.
struct missing_library : measurement_error {
  using measurement_error::measurement_error;
};

// Asks the program, which needs no GPU to answer. Throws measurement_error.
experiment describe_experiment(const installation& installed, const std::string& name);

}  // namespace cumemlab
