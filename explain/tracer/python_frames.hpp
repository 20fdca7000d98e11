#pragma once

#include <string>

namespace cumemlab::explain {

struct python_place {
  std::string
      site;  // "train.py:42 in step": the innermost frame outside the frameworks and the standard library.
  std::string package;  // The innermost of those frameworks on the stack, as users name it.
};

// Looks for an interpreter in this process, which is not safe inside a callback. Returns why its frames
// cannot be read, if there is one.
std::string find_interpreter();

// For this thread; empty if it runs no Python. It takes no lock of Python's and changes no reference count: a
// thread's own frames stand still while it is in a native call.
python_place current_python_place();

}  // namespace cumemlab::explain
