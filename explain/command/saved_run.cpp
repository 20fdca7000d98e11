#include "command/saved_run.hpp"

#include <algorithm>
#include <regex>
#include <span>
#include <utility>

namespace cumemlab {
namespace {

// The first release kept only a label.
explain::failure_facts facts_in_label(const std::string& label) {
  static const std::regex form(R"((\w+)(?: of (\d{1,18}) bytes)?(?: by (.*))?)");
  std::smatch parts;
  if (label.size() > 300 || !std::regex_match(label, parts, form)) return {.call = label.substr(0, 300)};
  return {.kind = label.find("Async") != std::string::npos ? explain::request_kind::pool_block
                                                           : explain::request_kind::other,
          .call = parts[1],
          .owner = parts[3],
          .bytes = parts[2].matched ? std::stoll(parts[2]) : 0};
}

shortage shortage_of(const explain::failure_facts& failed, const explain::ledger& held) {
  shortage facts{failed.kind,
                 failed.owner,
                 failed.bytes,
                 failed.card_free < 0 ? std::nullopt : std::optional(failed.card_free),
                 held.meter,
                 failed.others,
                 {failed.pool_limit, held.total(explain::item::pool) + held.total(explain::item::pool_idle),
                  failed.pool_live, failed.pool_pinned, failed.pool_freed}};
  for (const std::string name : {explain::pytorch, "JAX", "CuPy"}) {
    framework_facts& added = facts.frameworks.emplace_back(framework_facts{name, held.allocated_by(name)});
    if (name == explain::pytorch && held.tensors >= 0) added.idle = added.reserved - held.tensors;
  }
  return facts;
}

}  // namespace

std::vector<std::string> reasons_of(const saved_run& run, std::optional<explain::gap_kind> kind) {
  std::vector<std::string> reasons;
  for (const explain::gap& each : run.gaps) {
    if (each.kind == kind.value_or(each.kind)) reasons.push_back(each.reason);
  }
  return reasons;
}

std::pair<const explain::history*, const explain::snapshot*> highest_peak(const saved_run& run) {
  std::pair<const explain::history*, const explain::snapshot*> highest{};
  for (const explain::history& process : run.processes) {
    for (const int device : devices_in(process)) {
      const explain::snapshot& peak = peak_of(process, device);
      if (highest.second == nullptr || peak.ledger.meter > highest.second->ledger.meter)
        highest = {&process, &peak};
    }
  }
  return highest;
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

std::optional<last_failure> last_failure_of(const explain::history& process, int device) {
  const std::vector<const explain::snapshot*> all = moments_of(process, device, explain::occasion::failure);
  if (all.empty()) return std::nullopt;
  const explain::snapshot& at = *all.back();
  last_failure found{&at, all.size(), false, at.failure ? *at.failure : facts_in_label(at.label)};
  explain::ledger& held = found.held = at.ledger;
  const explain::ledger* previous = &at.ledger;
  bool is_asked_again = false;
  std::int64_t got_since = 0;
  for (const explain::snapshot& later :
       std::span(&at + 1, process.snapshots.data() + process.snapshots.size())) {
    if (later.ledger.device != device) continue;
    // Whoever was refused has got memory since, or for a launch, anyone has.
    const std::string owner =
        found.facts.bytes > 0 && found.facts.kind != explain::request_kind::stack ? found.facts.owner : "";
    got_since += std::max<std::int64_t>(later.ledger.allocated_by(owner) - previous->allocated_by(owner), 0);
    // PyTorch can be asked only once the call has returned.
    if (later.seconds < at.seconds + 1 && later.ledger.tensors >= 0 && later.ledger.rows == at.ledger.rows &&
        !std::exchange(is_asked_again, true)) {
      held.tensors = later.ledger.tensors;
      held.tensor_sites = later.ledger.tensor_sites;
    }
    previous = &later.ledger;
  }
  // A program that is dying may still allocate a little.
  found.is_recovered = got_since > (process.ended_badly ? found.facts.bytes / 4 : 0);
  found.finding = find_cause(shortage_of(found.facts, held));
  found.variables = process.variables;
  return found;
}

}  // namespace cumemlab
