#include "command/saved_run.hpp"

#include <algorithm>
#include <utility>

namespace cumemlab {

std::vector<std::string> reasons_of(const saved_run& run, std::optional<explain::gap_kind> kind) {
  std::vector<std::string> reasons;
  for (const explain::gap& each : run.gaps) {
    if (each.kind == kind.value_or(each.kind)) reasons.push_back(each.reason);
  }
  return reasons;
}

std::vector<process_on_gpu> all_on_gpus(const saved_run& run) {
  std::vector<process_on_gpu> all;
  for (const explain::history& process : run.processes) {
    for (const int device : devices_in(process)) all.push_back({&process, device});
  }
  return all;
}

std::vector<process_on_gpu> current_on_gpus(const saved_run& run) {
  std::vector<process_on_gpu> all = all_on_gpus(run);
  std::erase_if(all, [](const process_on_gpu& each) { return each.process->is_replaced; });
  return all;
}

std::pair<const explain::history*, const explain::snapshot*> highest_peak(const saved_run& run) {
  const std::vector<process_on_gpu> all = all_on_gpus(run);
  if (all.empty()) return {};
  const process_on_gpu highest =
      std::ranges::max(all, {}, [](const auto& each) { return each.peak->ledger.meter; });
  return {highest.process, highest.peak};
}

std::string name_of(const explain::history& process) {
  return fmt::format("{}{}{} (process {})", process.rank.empty() ? "" : "rank " + process.rank + ", ",
                     process.restart == 0 ? "" : fmt::format("restart {}, ", process.restart),
                     process.program, process.pid);
}

std::string library_name(const std::string& owner) {
  return owner == "xla_cuda_plugin" ? "JAX"
         : owner == "runtime"       ? "CuPy"
         : owner == "cydriver"      ? "Numba"
                                    : owner;
}

std::vector<const explain::snapshot*> moments_of(const explain::history& process, int device,
                                                 explain::occasion kind) {
  std::vector<const explain::snapshot*> found;
  for (const explain::snapshot& each : process.snapshots) {
    if (each.ledger.device == device && each.occasion == kind) found.push_back(&each);
  }
  return found;
}

}  // namespace cumemlab
