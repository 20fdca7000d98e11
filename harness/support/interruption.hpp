#pragma once

#include <sys/types.h>

#include "support/errors.hpp"

namespace cumemlab {

// What destructors would have cleared away is cleared away here when Ctrl-C, SIGTERM, a closed terminal or a
// closed pipe ends cumemlab. It then ends by that signal. A signal that is ignored stays ignored.

// A file, or a folder with all it holds.
void remove_if_interrupted(const fs::path& path);
void forget_path(const fs::path& path);

// On standard error, afterwards. It replaces any earlier line, also if it is empty.
void say_if_interrupted(const std::string& line);

// It is ended first, so that nothing writes to a folder while that is removed.
void end_if_interrupted(pid_t keeper);
void forget_keeper(pid_t keeper);

}  // namespace cumemlab
