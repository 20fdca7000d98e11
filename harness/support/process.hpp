#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>

#include "support/text.hpp"

namespace cumemlab {

constexpr std::size_t largest_output_bytes = 8U << 20U;

settings own_variables();
// An empty one counts as not set.
std::optional<std::string> environment_variable(const char* name);

// A file of its folder in /proc. Empty if it cannot be read: a process may end at any moment.
std::string process_text(pid_t process, const char* name);

// For the child of a fork.
[[noreturn]] void execute(const std::vector<std::string>& arguments, const settings& variables);

struct process_request {
  std::vector<std::string> arguments;  // The first is looked for in PATH. No shell is involved.
  settings variables = own_variables();
  std::chrono::duration<double> time_limit = std::chrono::seconds(60);
  fs::path folder;  // Empty for the current one.
};

enum class process_end { exited, not_started, signalled, timed_out, flooded };

struct process_outcome {
  process_end end = process_end::exited;
  int code = 0;  // The exit code or the signal.
  std::string output;
  std::string errors;
  double seconds = 0;

  bool succeeded() const { return end == process_end::exited && code == 0; }
};

// Nothing is left of it or its descendants when this returns, nor soon after cumemlab is killed.
process_outcome run_process(const process_request& request);

// Runs for as long as its output is being read, with no time limit. It may say 64 KiB on standard error.
class piped_process {
 public:
  explicit piped_process(const process_request& request);
  piped_process(const piped_process&) = delete;
  piped_process& operator=(const piped_process&) = delete;
  ~piped_process();

  // The caller closes this descriptor.
  int open_output() const;
  // Once, when the output has ended.
  process_outcome finish();

 private:
  int keeper_ = 0;
  int output_ = -1;
  int errors_ = -1;
};

// Runs beside cumemlab until the end of its scope.
class background_process {
 public:
  explicit background_process(const process_request& request);
  background_process(const background_process&) = delete;
  background_process& operator=(const background_process&) = delete;
  ~background_process();

  // Sends it an empty line, and returns its short answer; empty if it has ended or runs out of time.
  std::string ask() const;

 private:
  int keeper_ = 0;
  int socket_ = -1;
  int time_limit_ms_;
};

// "crashed with signal 11 (Segmentation fault)", and the end of what it wrote to standard error.
std::string describe_end(const process_outcome& outcome);

// Starts a process that runs `become`, which must not return, in a child with a process group of its own.
// When that child ends, when the keeper gets SIGTERM, or when cumemlab dies in any way, the keeper kills
// every descendant, also those that left the group. Then it ends as the child did.
pid_t start_keeper(const std::function<void()>& become);
// The child's group gets SIGTERM, and the keeper then waits for every descendant.
void ask_to_end(pid_t keeper);

// A fork whose child gets this signal when its parent dies. Throws measurement_error.
pid_t fork_dependent(int signal_number);

// Ends this process the way that a status from waitpid says, without a core file of its own.
[[noreturn]] void end_like(int status);

// Puts off every signal that can be put off until the end of its scope.
class held_signals {
 public:
  held_signals() {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before_);
  }
  held_signals(const held_signals&) = delete;
  held_signals& operator=(const held_signals&) = delete;
  ~held_signals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  const sigset_t& before() const { return before_; }

 private:
  sigset_t before_{};
};

struct logged_request {
  std::vector<std::string> arguments;
  settings variables;
  fs::path log;           // Both of its streams are added to this file.
  double stop_after = 0;  // Its group then gets SIGTERM, and half a minute to end. 0 is never.
  double time_limit = 0;  // It is then killed.
};

struct logged_outcome {
  process_outcome process;
  bool was_stopped = false;
};

// For a program that may run for days. Calls `meanwhile` several times a second. Nothing is left of it or its
// descendants when this returns, nor soon after cumemlab is killed. Throws measurement_error.
logged_outcome run_logged(const logged_request& request, const std::function<void()>& meanwhile);

}  // namespace cumemlab
