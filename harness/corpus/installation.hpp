#pragma once

#include <filesystem>

#include "support/text.hpp"

namespace cumemlab {

// Where cumemlab's other parts are.
struct installation {
  std::filesystem::path prefix;

  std::filesystem::path experiments() const { return prefix / "libexec/cumemlab/experiments"; }
  std::filesystem::path gpu_info() const { return prefix / "libexec/cumemlab/gpu_info"; }
  std::filesystem::path tracer() const { return prefix / "libexec/cumemlab/libcumemlab_explain.so"; }
  std::filesystem::path expected() const { return std::filesystem::weakly_canonical(share() / "expected"); }
  std::filesystem::path recordings() const { return std::filesystem::weakly_canonical(share() / "results"); }
  std::filesystem::path plots() const { return share() / "plots"; }
  std::filesystem::path sources() const { return share() / "sources"; }
  std::filesystem::path share() const { return prefix / "share/cumemlab"; }
};

// CUMEMLAB_PREFIX, or else the folder above this program's.
installation find_installation();

// The Python of the environment that pip installed it in; else the first in PATH.
std::string own_python(const installation& installed);

// For a wheel: the folders of libraries that NVIDIA's Python packages have, which stand in for a toolkit's.
std::vector<std::filesystem::path> packaged_library_folders(const installation& installed);

// This process's variables, with those folders last in LD_LIBRARY_PATH.
settings variables_for_programs(const installation& installed);

}  // namespace cumemlab
