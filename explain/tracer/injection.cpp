// The two functions that this library exports: one for CUDA to call as it starts, one for the program.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "accounting/variables.hpp"
#include "cumemlab.h"
#include "tracer/subscription.hpp"
#include "tracer/system.hpp"

namespace cumemlab::explain {
namespace {

constexpr std::chrono::milliseconds sampling_interval{100};

std::atomic<tracer*> running = nullptr;
std::atomic<const char*> problem = nullptr;

// No error of the tracer's may reach the program.
template <typename Work>
bool attempt(Work work) noexcept {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    running = nullptr;
    problem = strdup(error.what());
    return false;
  }
}

void sample_until_exit() {
  while (tracer* current = running) {
    attempt([current] { current->sample(); });
    std::this_thread::sleep_for(sampling_interval);
  }
}

void take_last_ledger() {
  const tracer_entry entry;
  if (tracer* current = running; current != nullptr && entry)
    attempt([current] { current->ledgers(nullptr, true); });
}

void leave_to_the_parent() {
  ignore_callbacks();
  running = nullptr;
  problem = "this process was forked after CUDA had started";
}

void start() {
  const char* folder = std::getenv(folder_variable);
  if (folder == nullptr) return;
  auto* kept = new journal(folder, std::getenv(events_variable) != nullptr);
  const bool started = attempt([kept] {
    auto* made = new tracer(*kept);
    subscribe(*made);
    running = made;
    pthread_atfork(nullptr, nullptr, leave_to_the_parent);
    std::atexit(take_last_ledger);
    start_thread(sample_until_exit);
  });
  if (started) return;
  ignore_callbacks();
  kept->note(problem.load());
}

const char* why_not_explained() {
  if (problem != nullptr) return problem;
  const char* injected = std::getenv(injection_variable);
  const char* own = std::getenv(library_variable);
  if (injected != nullptr && own != nullptr && std::strcmp(injected, own) == 0) return nullptr;
  return "CUDA_INJECTION64_PATH has been changed, perhaps by a profiler";
}

int copy_rows(const std::vector<ledger>& all, cumemlab_row* rows, int capacity) {
  int count = 0;
  for (const ledger& held : all) {
    for (const row& each : held.rows) {
      if (count++ >= capacity || rows == nullptr) continue;
      cumemlab_row& to = rows[count - 1] = {each.bytes, held.device, held.device_wide ? 1 : 0};
      std::snprintf(to.item, sizeof to.item, "%s", describe(each.item).name);
      std::snprintf(to.owner, sizeof to.owner, "%s", each.owner.c_str());
    }
  }
  return count;
}

}  // namespace
}  // namespace cumemlab::explain

extern "C" int InitializeInjection() {  // NOLINT(readability-identifier-naming)
  static std::atomic_flag called;
  if (!called.test_and_set()) cumemlab::explain::attempt(cumemlab::explain::start);
  return 1;
}

extern "C" int cumemlab_ledger_v1(const char* mark, cumemlab_row* rows, int capacity, const char** why_not) {
  using namespace cumemlab::explain;
  int count = 0;
  tracer* current = running;
  const tracer_entry entry;
  if (current != nullptr && entry &&
      attempt([&] { count = copy_rows(current->ledgers(mark), rows, capacity); }))
    return count;
  const char* reason = entry ? why_not_explained() : "a signal handler has interrupted the tracer";
  if (reason == nullptr) return 0;
  if (why_not != nullptr) *why_not = reason;
  return -1;
}
