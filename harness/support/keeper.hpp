#pragma once

#include <sys/types.h>

#include <functional>

namespace cumemlab {

// Starts a process that runs `become`, which must not return, in a child with a process group of its own.
// When that child ends, when the keeper gets SIGTERM, or when cumemlab dies in any way, the keeper kills
// every descendant, also those that left the group. Then it ends as the child did.
pid_t start_keeper(const std::function<void()>& become);

// A fork whose child gets this signal when its parent dies. Throws measurement_error.
pid_t fork_dependent(int signal_number);

// Ends this process the way that a status from waitpid says, without a core file of its own.
[[noreturn]] void end_like(int status);

}  // namespace cumemlab
