#include "support/interruption.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <tuple>

#include "support/process.hpp"

namespace cumemlab {
namespace {

// Changed only while signals are held, so the handler never finds it half changed.
struct leftovers {
  pid_t owner = getpid();
  std::vector<pid_t> keepers;
  std::vector<std::string> paths;
  std::string message;
};

// Never destroyed: a signal can come during exit.
leftovers& pending() {
  static auto* const all = new leftovers;
  return *all;
}

// It may have interrupted malloc, so it allocates nothing, and leaves walking the folders to rm.
void clear_away(int signal_number) {
  if (getpid() != pending().owner) end_like(signal_number);
  for (const pid_t keeper : pending().keepers) kill(keeper, SIGTERM);
  for (const pid_t keeper : pending().keepers) waitpid(keeper, nullptr, 0);
  for (const std::string& path : pending().paths) {
    const std::array<const char*, 5> arguments{"rm", "-rf", "--", path.c_str(), nullptr};
    pid_t remover = 0;
    if (posix_spawn(&remover, "/bin/rm", nullptr, nullptr, const_cast<char**>(arguments.data()), environ) ==
        0)
      waitpid(remover, nullptr, 0);
  }
  std::ignore = write(STDERR_FILENO, pending().message.data(), pending().message.size());
  end_like(signal_number);
}

void catch_ending_signals() {
  struct sigaction caught {};
  caught.sa_handler = clear_away;
  sigfillset(&caught.sa_mask);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ}) {
    struct sigaction before {};
    if (sigaction(number, nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
      sigaction(number, &caught, nullptr);
  }
}

}  // namespace

void remove_if_interrupted(const fs::path& path) {
  const held_signals held;
  pending().paths.push_back(path);
  catch_ending_signals();
}

void say_if_interrupted(const std::string& line) {
  const held_signals held;
  pending().message = line.empty() ? "" : line + "\n";
}

void forget_path(const fs::path& path) {
  const held_signals held;
  std::erase(pending().paths, path.string());
}

void end_if_interrupted(pid_t keeper) {
  const held_signals held;
  pending().keepers.push_back(keeper);
}

void forget_keeper(pid_t keeper) {
  const held_signals held;
  std::erase(pending().keepers, keeper);
}

}  // namespace cumemlab
