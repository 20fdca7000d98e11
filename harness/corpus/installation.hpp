#pragma once

#include "support/text.hpp"

namespace cumemlab {

// Where cumemlab's other parts are.
struct installation {
  fs::path prefix;

  fs::path experiments() const { return prefix / "libexec/cumemlab/experiments"; }
  fs::path gpu_info() const { return prefix / "libexec/cumemlab/gpu_info"; }
  fs::path player() const { return prefix / "libexec/cumemlab/play_scenario"; }
  fs::path snapshot_reader() const { return share() / "read_snapshot.py"; }
  fs::path tracer() const { return prefix / "libexec/cumemlab/libcumemlab_explain.so"; }
  fs::path expected() const { return fs::weakly_canonical(share() / "expected"); }
  fs::path recordings() const { return fs::weakly_canonical(share() / "results"); }
  fs::path example_run() const { return fs::weakly_canonical(share() / "example"); }
  fs::path python_packages() const { return share() / "python"; }
  fs::path plots() const { return share() / "plots"; }
  fs::path sources() const { return share() / "sources"; }
  fs::path share() const { return prefix / "share/cumemlab"; }
};

// CUMEMLAB_PREFIX, or else the folder above this program's.
installation find_installation();

// The Python of the environment that pip installed it in; else the first in PATH.
std::string own_python(const installation& installed);

// For a wheel: the folders of libraries that NVIDIA's Python packages have, which stand in for a toolkit's.
std::vector<fs::path> packaged_library_folders(const installation& installed);

// This process's variables, with those folders last in LD_LIBRARY_PATH.
settings variables_for_programs(const installation& installed);

// Loads the tracer as CUDA would, in a process of its own, without starting it. Nothing if that works.
std::optional<std::string> why_tracer_cannot_load(const installation& installed);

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
