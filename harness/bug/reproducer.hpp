#pragma once

#include "bug/subject.hpp"
#include "run/target.hpp"

namespace cumemlab {

// As git bisect expects: the bug's presence is a failure.
enum reproducer_exit : int { not_reproduced = 0, reproduced = 1, could_not_run = 2 };
constexpr const char* exit_meanings = "1 if it reproduced, 0 if it did not, and 2 if it could not run";

struct reproducer {
  bool has_workaround = false;
  std::vector<std::string> build_command;  // Empty for a script.
  std::string source;
  std::string description;  // What it does, if it was written for its case.
  settings parameters;      // Otherwise the parameters that it reads.
  std::string file = "repro.cu";
  std::vector<std::string> run_command{"./repro"};

  std::string usage() const { return joined(run_command, " ") + (has_workaround ? " [--workaround]" : ""); }
};

// One file: the case's own program in reproducers/, or else one cut from the experiment's source, with just
// the parts of the probe library that it uses. Throws input_error if the source lacks a case's function.
reproducer make_reproducer(const fs::path& sources, const bug_subject& subject);

// The same for an experiment in Python.
reproducer make_script(const fs::path& sources, const bug_subject& subject);

// A string in C++, or in Python.
std::string literal(const std::string& text);

struct verification {
  std::string not_run_because;  // Empty if it was built and run.
  cumemlab::environment environment;
  std::string transcript;
  reproducer_exit outcome = could_not_run;
};

// "reproduced", or why not.
std::string to_string(const verification& checked);

// Builds the reproducer with its own command and runs it, where there is an nvcc and a GPU.
verification verify(const reproducer& made, const installation& installed, const target_options& options);

}  // namespace cumemlab
