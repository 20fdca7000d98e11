#pragma once

#include <array>
#include <cstdint>

#include "corpus/driver_version.hpp"
#include "support/text.hpp"

namespace cumemlab {

struct environment {
  std::string gpu;
  std::string compute_capability;
  std::int64_t sm_count = 0;
  std::int64_t memory_bytes = 0;
  driver_version driver;        // The loaded libcuda.
  bool user_mode_only = false;  // It ran over another version's kernel module.
  std::string driver_api;
  std::string kernel_module;
  std::string kernel_module_flavour;
  std::string runtime;
  std::string cublas;
  std::string nvcc;
  std::string os;
  std::string kernel;
  bool mig = false;
  bool mps = false;
  bool display = false;
  settings variables;  // Passed on to every case by the user.
  std::string project_version;
  std::string source_hash;
  settings libraries;  // The versions of those that one experiment alone uses, such as "cufft".

  bool operator==(const environment&) const = default;
};

enum class fact_group {
  driver,   // Changes with the driver.
  setup,    // Other things that can change a reading. With the driver, these name a results folder.
  context,  // Worth a warning when comparing, but not a folder of its own.
};

struct fact {
  std::string name;
  std::string text;
  fact_group group;
};

// Everything but the source hash and the libraries, which belong to one experiment.
std::vector<fact> facts_of(const environment& environment);

// By their keys in the files.
inline const settings library_names{
    {"cublas", "cuBLAS"},     {"cudnn", "cuDNN"}, {"cufft", "cuFFT"},
    {"cupy", "CuPy"},         {"jax", "JAX"},     {"pytorch", "PyTorch"},
    {"cusolver", "cuSOLVER"}, {"nccl", "NCCL"},   {"runtime", "CUDA runtime"}};
inline std::string library_label(const std::string& key) {
  return library_names.contains(key) ? library_names.at(key) : key;
}
// The frameworks that have experiments, whose tags these also are.
inline constexpr std::array framework_tags{"pytorch", "jax"};
// The version of a library, or "none".
std::string library_version(const environment& environment, const std::string& key);
// "NCCL 2.28.9", of the experiment's own libraries.
std::string libraries_label(const environment& environment);

// "590.48.01 (user-mode only)".
std::string driver_label(const environment& environment);
// "NVIDIA H200, driver 590.48.01 (user-mode only)".
std::string environment_label(const environment& environment);
// "<gpu>/<driver>-<short hash>", safe as a path.
std::string environment_folder(const environment& environment);

}  // namespace cumemlab
