#pragma once

#include <optional>
#include <string_view>

namespace cumemlab::explain {

// Offsets in CPython's structures.
struct python_layout {
  int frame_in_thread;
  int frame_in_c_frame;  // Negative where the thread points straight at the frame.
  int code, previous, instruction;
  int file_in_code, name_in_code;
  int first_line_in_code = 0, lines_in_code = 0;
};

// Of the interpreter in this process, which has that version. Empty unless the interpreter bears it out.
std::optional<python_layout> find_python_layout(std::string_view version);

}  // namespace cumemlab::explain
