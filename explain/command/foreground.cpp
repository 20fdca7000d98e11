#include "command/foreground.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "support/process.hpp"

namespace cumemlab {
namespace {

// Whoever is at the other end of a pipe or a lock must notice when the program closes it.
void let_go_of_inherited_files() {
  std::vector<int> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", ignored))
    files.push_back(std::stoi(entry.path().filename()));
  for (const int file : files) {
    if (file != STDERR_FILENO && fcntl(file, F_GETFD) == 0) close(file);
  }
  open("/dev/null", O_RDONLY);
  open("/dev/null", O_WRONLY);
}

// Ctrl-C and `kill -- -GROUP` reach the program by themselves, and many programs take a second signal to mean
// "stop at once". Nothing in a signal says where else it went, so an idle member of the group, which has
// every signal blocked, is looked at. It is another program, so that `pkill cumemlab` leaves it out.
class group_signal_detector {
 public:
  group_signal_detector() = default;
  group_signal_detector(const group_signal_detector&) = delete;
  group_signal_detector& operator=(const group_signal_detector&) = delete;
  ~group_signal_detector() { end(process_); }

  bool also_got(int signal_number) {
    const std::uint64_t bit = 1ULL << (signal_number - 1);
    // A sender that goes through the processes one by one needs a moment.
    for (int attempt = 0; attempt < 30 && ((got_ |= pending()) & bit) == 0; ++attempt) usleep(1000);
    if (got_ == 0) return false;
    end(std::exchange(process_, start()));
    return (std::exchange(got_, got_ & ~bit) & bit) != 0;
  }

 private:
  static pid_t start() {
    const pid_t process = fork_dependent(SIGKILL);
    if (process != 0) return process;
    let_go_of_inherited_files();
    close(STDERR_FILENO);
    execl("/bin/sleep", "sleep", "2147483647", nullptr);
    for (;;) pause();
  }
  static void end(pid_t process) {
    kill(process, SIGKILL);
    waitpid(process, nullptr, 0);
  }
  std::uint64_t pending() const {
    const std::string status = process_text(process_, "status"), label = "\nShdPnd:";
    const std::size_t place = status.find(label);
    return place == std::string::npos ? 0 : std::stoull(status.substr(place + label.size()), nullptr, 16);
  }

  pid_t process_ = start();
  std::uint64_t got_ = 0;
};

void stop_by(int signal_number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal_number);
  std::raise(signal_number);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

}  // namespace

int run_in_foreground(const std::vector<std::string>& arguments, const settings& more_variables,
                      const std::function<void()>& meanwhile) {
  const held_signals held;
  sigset_t all;
  sigfillset(&all);
  const auto inherited_on_child = std::signal(SIGCHLD, SIG_DFL);
  group_signal_detector detector;
  const pid_t program = fork_dependent(SIGKILL);
  if (program == 0) {
    std::signal(SIGCHLD, inherited_on_child);
    sigprocmask(SIG_SETMASK, &held.before(), nullptr);
    settings variables = more_variables;
    variables.merge(own_variables());
    execute(arguments, variables);
  }
  let_go_of_inherited_files();

  int status = 0;
  while (waitpid(program, &status, WNOHANG) == 0) {
    constexpr timespec pause{0, 50'000'000};
    const int signal_number = sigtimedwait(&all, nullptr, &pause);
    if (signal_number <= 0) meanwhile();
    if (signal_number <= 0 || signal_number == SIGCHLD) continue;
    if (!detector.also_got(signal_number) || getpgid(program) != getpgrp()) kill(program, signal_number);
    if (signal_number == SIGTSTP || signal_number == SIGTTIN || signal_number == SIGTTOU)
      stop_by(signal_number);
  }
  // What is still pending was meant for the program, and must not cost its ledger.
  for (const timespec now{}; sigtimedwait(&all, nullptr, &now) > 0;) {
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return status;
}

}  // namespace cumemlab
