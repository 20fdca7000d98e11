#include <unistd.h>

#include <fstream>

#include "accounting/variables.hpp"
#include "command/tracing.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

void add_children(pid_t pid, std::vector<pid_t>& into) {
  std::error_code gone;
  for (fs::directory_iterator thread(fmt::format("/proc/{}/task", pid), gone), end; thread != end;
       thread.increment(gone)) {
    std::ifstream children(thread->path() / "children");
    for (pid_t child = 0; children >> child;) into.push_back(child);
  }
}

}  // namespace

void untraced_search::look(const fs::path& tracer) {
  const auto start = std::chrono::steady_clock::now();
  if (found_ || start < next_look_) return;
  std::vector<pid_t> family;
  add_children(getpid(), family);
  for (std::size_t i = 0; i < family.size() && !found_; ++i) {
    const pid_t pid = family[i];
    add_children(pid, family);
    // The driver maps this device when it creates a context.
    const std::string maps = process_text(pid, "maps");
    if (maps.find("/nvidia-uvm") == std::string::npos ||
        maps.find(tracer.filename().string()) != std::string::npos)
      continue;
    // It may be just starting CUDA, so it is looked at twice.
    if (suspects_.insert(pid).second) {
      next_look_ = start + std::chrono::milliseconds(50);
      return;
    }
    const bool has_variable =
        ('\0' + process_text(pid, "environ")).find('\0' + std::string(explain::injection_variable)) !=
        std::string::npos;
    found_ = {
        explain::gap_kind::not_traced,
        fmt::format(
            "{} (process {}) used CUDA without the tracer: {}", trimmed(process_text(pid, "comm")), pid,
            has_variable ? "CUDA could not load it there, as in a container that lacks " + tracer.string()
                         : fmt::format("something cleared {}, as tox and env -i do; put cumemlab inside that",
                                       explain::injection_variable))};
  }
  next_look_ = start + 200 * (std::chrono::steady_clock::now() - start);
}

}  // namespace cumemlab
