#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>

#include "support/document.hpp"
#include "support/interruption.hpp"

namespace cumemlab {
namespace {

using clock = std::chrono::steady_clock;

// As a shell has them.
constexpr int exit_not_executable = 126, exit_not_found = 127;

struct pipe_ends {
  std::array<int, 2> ends{-1, -1};

  explicit pipe_ends(bool both_ways = false) {
    if ((both_ways ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())
                   : pipe2(ends.data(), O_CLOEXEC)) != 0)
      throw measurement_error(fmt::format("pipe: {}", std::strerror(errno)));
    // Where a standard stream was closed, a pipe gets its number, and would be lost in redirecting.
    for (int& end : ends) {
      if (end <= STDERR_FILENO) close(std::exchange(end, fcntl(end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)));
    }
  }
  pipe_ends(const pipe_ends&) = delete;
  pipe_ends& operator=(const pipe_ends&) = delete;
  ~pipe_ends() {
    for (const int end : ends) {
      if (end >= 0) close(end);
    }
  }
  pollfd keep_reading_end() {
    close(std::exchange(ends[1], -1));
    return {ends[0], POLLIN, 0};
  }
};

// Without `input` the process reads nothing.
void redirect(int output, int errors, int input = -1) {
  dup2(input >= 0 ? input : open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
}

[[noreturn]] void become(const process_request& request, int output, int errors, int input = -1) {
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  redirect(output, errors, input);
  if (!request.folder.empty()) fs::current_path(request.folder);
  execute(request.arguments, request.variables);
}

bool has_exited(pid_t child) {
  siginfo_t state{};
  return waitid(P_PID, static_cast<id_t>(child), &state, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         state.si_pid != 0;
}

bool read_ready(std::array<pollfd, 2>& pipes, process_outcome& outcome) {
  constexpr int wait_ms = 50;
  if (poll(pipes.data(), pipes.size(), wait_ms) <= 0) return false;
  std::array<char, 1U << 16U> buffer;
  for (pollfd& pipe : pipes) {
    if (pipe.revents == 0) continue;
    const ssize_t size = read(pipe.fd, buffer.data(), buffer.size());
    std::string& text = &pipe == pipes.data() ? outcome.output : outcome.errors;
    if (size > 0) text.append(buffer.data(), static_cast<std::size_t>(size));
    if (size == 0) pipe.fd = -1;
  }
  return true;
}

int end_keeper(pid_t keeper) {
  kill(keeper, SIGTERM);
  int status = 0;
  while (waitpid(keeper, &status, 0) < 0 && errno == EINTR) {
  }
  forget_keeper(keeper);
  return status;
}

void record_end(int status, process_outcome& outcome) {
  outcome.code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
  if (outcome.end == process_end::exited && WIFSIGNALED(status)) outcome.end = process_end::signalled;
  if (outcome.end == process_end::exited &&
      (outcome.code == exit_not_found || outcome.code == exit_not_executable))
    outcome.end = process_end::not_started;
}

}  // namespace

void execute(const std::vector<std::string>& arguments, const settings& variables) {
  const auto pointers_to = [](const std::vector<std::string>& texts) {
    auto pointers =
        transformed(texts, [](const std::string& text) { return const_cast<char*>(text.c_str()); });
    pointers.push_back(nullptr);
    return pointers;
  };
  const std::vector<std::string> pairs = assignments(variables);
  execvpe(arguments.at(0).c_str(), pointers_to(arguments).data(), pointers_to(pairs).data());
  const int cause = errno;
  dprintf(STDERR_FILENO, "cumemlab: cannot run %s: %s\n", printable(arguments[0]).c_str(),
          std::strerror(cause));
  _exit(cause == ENOENT ? exit_not_found : exit_not_executable);
}

std::string process_text(pid_t process, const char* name) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", process, name)).rdbuf();
  return text.str();
}

settings own_variables() {
  settings variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view pair = *entry;
    const std::size_t equals = pair.find('=');
    if (equals != std::string_view::npos) variables.emplace(pair.substr(0, equals), pair.substr(equals + 1));
  }
  return variables;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr || *text == '\0' ? std::nullopt : std::optional<std::string>(text);
}

process_outcome run_process(const process_request& request) {
  pipe_ends output;
  pipe_ends errors;
  const auto start = clock::now();
  const pid_t keeper = start_keeper([&] { become(request, output.ends[1], errors.ends[1]); });

  process_outcome outcome;
  std::array pipes{output.keep_reading_end(), errors.keep_reading_end()};
  // The keeper holds the pipes open until nothing is left of the process.
  while (outcome.end == process_end::exited && (pipes[0].fd >= 0 || pipes[1].fd >= 0)) {
    if (!read_ready(pipes, outcome) && has_exited(keeper)) break;
    if (outcome.output.size() + outcome.errors.size() > largest_output_bytes) {
      outcome.end = process_end::flooded;
    } else if (clock::now() - start > request.time_limit) {
      outcome.end = process_end::timed_out;
    }
  }
  record_end(end_keeper(keeper), outcome);
  outcome.seconds = std::chrono::duration<double>(clock::now() - start).count();
  return outcome;
}

piped_process::piped_process(const process_request& request) {
  pipe_ends output;
  pipe_ends errors;
  keeper_ = start_keeper([&] { become(request, output.ends[1], errors.ends[1]); });
  output_ = std::exchange(output.ends[0], -1);
  errors_ = std::exchange(errors.ends[0], -1);
}

piped_process::~piped_process() {
  if (keeper_ != 0) end_keeper(keeper_);
  close(output_);
  close(errors_);
}

int piped_process::open_output() const { return fcntl(output_, F_DUPFD_CLOEXEC, 0); }

process_outcome piped_process::finish() {
  process_outcome outcome;
  record_end(end_keeper(std::exchange(keeper_, 0)), outcome);
  for (std::array pipes{pollfd{-1, POLLIN, 0}, pollfd{errors_, POLLIN, 0}};
       pipes[1].fd >= 0 && read_ready(pipes, outcome);) {
  }
  return outcome;
}

background_process::background_process(const process_request& request)
    : time_limit_ms_(static_cast<int>(request.time_limit.count() * 1000)) {
  pipe_ends both_ways(true);
  keeper_ = start_keeper([&] { become(request, both_ways.ends[1], both_ways.ends[1], both_ways.ends[1]); });
  socket_ = std::exchange(both_ways.ends[0], -1);
}

background_process::~background_process() {
  end_keeper(keeper_);
  close(socket_);
}

std::string background_process::ask() const {
  std::string answer(4096, '\0');
  pollfd ready{socket_, POLLIN, 0};
  if (send(socket_, "\n", 1, MSG_NOSIGNAL) != 1 || poll(&ready, 1, time_limit_ms_) != 1) {
    kill(keeper_, SIGTERM);
    return "";
  }
  return answer.substr(0, std::max<ssize_t>(recv(socket_, answer.data(), answer.size(), 0), 0));
}

logged_outcome run_logged(const logged_request& request, const std::function<void()>& meanwhile) {
  constexpr double seconds_to_end = 30;
  const auto start = clock::now();
  const pid_t keeper = start_keeper([&] {
    const int log = open(request.log.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    redirect(log, log);
    execute(request.arguments, request.variables);
  });
  logged_outcome outcome;
  double& seconds = outcome.process.seconds;
  bool timed_out = false;
  int status = 0;
  for (; waitpid(keeper, &status, WNOHANG) == 0; usleep(20'000)) {
    meanwhile();
    seconds = std::chrono::duration<double>(clock::now() - start).count();
    if (request.stop_after > 0 && seconds >= request.stop_after && !outcome.was_stopped) {
      outcome.was_stopped = true;
      ask_to_end(keeper);
    }
    timed_out =
        timed_out || (!outcome.was_stopped && request.time_limit > 0 && seconds >= request.time_limit);
    if (timed_out || (outcome.was_stopped && seconds >= request.stop_after + seconds_to_end))
      kill(keeper, SIGTERM);
  }
  forget_keeper(keeper);
  outcome.was_stopped = outcome.was_stopped && !timed_out;
  outcome.process.end = timed_out           ? process_end::timed_out
                        : WIFEXITED(status) ? process_end::exited
                                            : process_end::signalled;
  outcome.process.code = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
  return outcome;
}

std::string describe_end(const process_outcome& outcome) {
  constexpr std::size_t longest_quote = 400;
  const std::string_view errors = trimmed(outcome.errors);
  const std::string quote =
      errors.empty()
          ? ""
          : fmt::format(": {}", errors.substr(errors.size() - std::min(errors.size(), longest_quote)));
  switch (outcome.end) {
    case process_end::not_started:
      return "could not start" + quote;
    case process_end::signalled:
      return fmt::format("crashed with signal {} ({}){}", outcome.code, strsignal(outcome.code), quote);
    case process_end::timed_out:
      return fmt::format("timed out after {:.1f} s{}", outcome.seconds, quote);
    case process_end::flooded:
      return fmt::format("was stopped for printing more than {} MiB", largest_output_bytes >> 20U);
    case process_end::exited:
      break;
  }
  return fmt::format("exited with code {}{}", outcome.code, quote);
}

}  // namespace cumemlab
