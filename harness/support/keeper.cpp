#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>

#include "support/interruption.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

// Each one that dies hands its own children to this process, so it goes round until there are none.
void kill_descendants() {
  for (bool found = true; found;) {
    found = false;
    std::ifstream children(fmt::format("/proc/self/task/{}/children", getpid()));
    for (pid_t child = 0; children >> child;) {
      if (kill(child, SIGKILL) != 0) continue;
      waitpid(child, nullptr, 0);
      found = true;
    }
  }
}

[[noreturn]] void keep(const std::function<void()>& become, const sigset_t& mask_to_restore) {
  // Apart from cumemlab in group and name, so that what kills cumemlab leaves it to clean up.
  setpgid(0, 0);
  prctl(PR_SET_NAME, "keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t child = fork_dependent(SIGKILL);
  if (child == 0) {
    setpgid(0, 0);
    sigprocmask(SIG_SETMASK, &mask_to_restore, nullptr);
    become();
  }
  setpgid(child, child);

  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGTERM);
  sigaddset(&awaited, SIGUSR2);
  // The child is left unreaped, so that its id cannot be given to another process before the group is ended.
  int got = 0;
  for (siginfo_t state{};
       state.si_pid == 0 && (got = sigwaitinfo(&awaited, nullptr)) != SIGTERM && got != SIGUSR2;)
    waitid(P_PID, static_cast<id_t>(child), &state, WEXITED | WNOHANG | WNOWAIT);
  int status = 0;
  bool is_reaped = false;
  if (got == SIGUSR2) kill(-child, SIGTERM);
  // A shell ends at once, and its program must still have its time.
  for (bool is_patient = got == SIGUSR2; is_patient;) {
    int its_status = 0;
    const pid_t ended = waitpid(-1, &its_status, WNOHANG);
    if (ended == child) status = its_status;
    is_reaped = is_reaped || ended == child;
    is_patient = ended > 0 || (ended == 0 && sigwaitinfo(&awaited, nullptr) != SIGTERM);
  }
  if (!is_reaped) {
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
  }
  kill_descendants();
  end_like(status);
}

}  // namespace

pid_t fork_dependent(int signal_number) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw measurement_error(fmt::format("cannot start a process: {}", std::strerror(errno)));
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, signal_number) != 0 || getppid() != parent))
    _exit(exit_not_measured);
  return child;
}

pid_t start_keeper(const std::function<void()>& become) {
  // Where it is ignored, as it can be by inheritance, the kernel throws exit statuses away.
  std::signal(SIGCHLD, SIG_DFL);
  const held_signals held;
  const pid_t keeper = fork_dependent(SIGTERM);
  if (keeper != 0) {
    end_if_interrupted(keeper);
    return keeper;
  }
  try {
    keep(become, held.before());
  } catch (const std::exception& error) {
    dprintf(STDERR_FILENO, "cumemlab: %s\n", error.what());
    _exit(exit_not_measured);
  }
}

void ask_to_end(pid_t keeper) { kill(keeper, SIGUSR2); }

void end_like(int status) {
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  prctl(PR_SET_DUMPABLE, 0);
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, WTERMSIG(status));
  std::signal(WTERMSIG(status), SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
  std::raise(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

}  // namespace cumemlab
