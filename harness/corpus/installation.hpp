#pragma once

#include <filesystem>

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

}  // namespace cumemlab
