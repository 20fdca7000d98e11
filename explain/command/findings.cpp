#include "command/findings.hpp"

#include <algorithm>

namespace cumemlab {
namespace {

// Workers that selected a GPU and never allocated on it, beside a process that did.
std::optional<told_finding> idle_contexts_in(const saved_run& run, const advice_source& advice) {
  std::vector<process_on_gpu> idle = current_on_gpus(run);
  const std::size_t others = std::erase_if(idle, [](const process_on_gpu& each) {
    const explain::ledger& peak = each.peak->ledger;
    const auto is_allocation = [](const explain::row& one) {
      return describe(one.item).section == "allocations";
    };
    return peak.device_wide || peak.meter == 0 || peak.managed > 0 ||
           std::ranges::any_of(peak.rows, is_allocation);
  });
  if (idle.empty() || others == 0) return std::nullopt;
  memory_finding found{.cause = finding_kind::idle_contexts, .holder = {.count = std::ssize(idle)}};
  for (const process_on_gpu& each : idle) found.bytes += each.peak->ledger.meter;
  return told(found, *idle[0].process, idle[0].device, nullptr, advice);
}

}  // namespace

std::vector<told_finding> findings_of(const explain::history& process, int device,
                                      const advice_source& advice) {
  std::vector<told_finding> all;
  const std::optional<last_failure> failed = fatal_failure_of(process, device);
  for (const memory_finding& each : failed ? failed->findings : std::vector<memory_finding>{})
    all.push_back(told(each, process, device, &*failed, advice));
  for (const memory_finding& each : run_findings_of(process, device)) {
    if (!failed || each.cause == finding_kind::pinned_host || each.cause == finding_kind::stall)
      all.push_back(told(each, process, device, nullptr, advice));
  }
  return all;
}

std::vector<told_finding> findings_of(const saved_run& run, const advice_source& advice) {
  std::vector<told_finding> failures, others;
  for (const auto& [process, device, peak, end] : current_on_gpus(run))
    std::ranges::move(findings_of(*process, device, advice),
                      std::back_inserter(fatal_failure_of(*process, device) ? failures : others));
  if (const std::optional<told_finding> idle = idle_contexts_in(run, advice)) others.push_back(*idle);
  std::ranges::stable_sort(others, std::greater{}, [](const told_finding& each) {
    const int urgency = is_needless(each.finding) ? 2 : is_part(each.finding) ? 0 : 1;
    return std::tuple(urgency, each.finding.rate > 0, urgency == 1 ? each.finding.bytes : 0);
  });
  std::ranges::move(others, std::back_inserter(failures));
  return failures;
}

}  // namespace cumemlab
