// Uses the stand-in driver from many threads while it forks, marks and runs out, and then ends in the way
// that its argument names, in the middle of their calls.

#include <cumemlab.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

constexpr long long mib = 1 << 20;
std::atomic<int> rounds = 0;
void* const driver = dlopen("libcuda.so.1", RTLD_NOW);

template <typename Result = void, typename... Arguments>
Result call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(driver, name))(arguments...);
}

[[noreturn]] void work(long long number) {
  const auto stream = call<long long>("fake_stream", 0LL);
  for (long long round = 0;; ++round, ++rounds) {
    for (int i = 0; i < 20; ++i) call("fake_pool_free", call<long long>("fake_pool_alloc", 512LL, stream));
    call("fake_free", call<long long>("fake_whole_pages", 2 * mib), 2 * mib);
    call("fake_launch", number * 1000 + round % 50 + 1, 0LL, 0LL, 0LL);
    call("fake_synchronize");
    if (round % 20 == number) call<long long>("fake_alloc", 1LL << 40U, -1LL);
    if (round % 20 == number) cumemlab_ledger("round", nullptr, 0, nullptr);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view ending = argv[1];
  call("fake_start");
  call("fake_context", 100 * mib);
  for (long long number = 0; number < 4; ++number) std::thread(work, number).detach();
  for (int forks = 0; forks < 10 || rounds < 120; ++forks) {
    if (fork() == 0) {
      call("fake_free", call<long long>("fake_whole_pages", 2 * mib), 2 * mib);
      _exit(0);
    }
    int status = 0;
    if (wait(&status) < 0 || status != 0) return 1;
    usleep(10'000);
  }
  call<long long>("fake_whole_pages", 1000 * mib);
  if (ending == "_exit") _exit(0);
  if (ending == "kill") raise(SIGKILL);
  if (ending == "thread") std::thread([] { std::exit(0); }).join();
  if (ending == "callback") call("fake_exit_in_next_reading");
  while (ending == "callback") pause();
}
