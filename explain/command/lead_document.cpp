#include <algorithm>

#include "command/ledger_document.hpp"
#include "corpus/value.hpp"

namespace cumemlab {
namespace {

using explain::item;

using amounts = std::map<std::string, std::int64_t>;

// The largest few, each as `form` has its name and size.
std::string largest_of(const amounts& all, const char* form, std::string_view separator) {
  std::vector<std::pair<std::string, std::int64_t>> sorted(all.begin(), all.end());
  std::ranges::stable_sort(sorted, std::greater{}, [](const auto& each) { return each.second; });
  std::vector<std::string> parts;
  for (const auto& [name, bytes] : sorted) {
    if (parts.empty() || (parts.size() < 5 && bytes >= 1 << 20))
      parts.push_back(fmt::format(fmt::runtime(form), name, size_text(bytes)));
  }
  return joined(parts, separator);
}

// Of the context, only a stack that has grown comes back. JAX has no call that gives its memory back.
std::string what_can_be_freed(const explain::history& process, int device,
                              const explain::advice_by_item& advised) {
  const explain::ledger& held = end_of(process, device).ledger;
  amounts by_remedy;
  for (const explain::row& each : held.rows) {
    if (std::string_view(describe(each.item).section) != "allocations" || library_name(each.owner) == "JAX")
      continue;
    const std::string remedy = advice_for(each.item, each.owner, advised).freed_by;
    by_remedy[remedy.empty() ? label_of(each.item) : remedy] += each.bytes;
  }
  if (held.tensors >= 0) {
    const std::int64_t cache = held.allocated_by(explain::pytorch) - held.tensors;
    by_remedy[advice_for(item::plain, explain::pytorch, advised).freed_by] -= cache;
    by_remedy[advised.contains("cache_alone") ? advised.at("cache_alone").freed_by : "cache"] = cache;
  }
  const auto first = std::ranges::find_if(process.snapshots, [&](const explain::snapshot& each) {
    return each.ledger.device == device && each.ledger.total(item::stack) > 0;
  });
  if (first != process.snapshots.end())
    by_remedy[advice_for(item::stack, "", advised).freed_by] +=
        held.total(item::stack) - first->ledger.total(item::stack);
  std::erase_if(by_remedy, [](const auto& each) { return each.second <= 0; });
  std::int64_t total = 0;
  for (const auto& [remedy, bytes] : by_remedy) total += bytes;
  if (total == 0)
    return fmt::format("nothing of the {} held at the end, without ending the process.",
                       size_text(held.meter));
  return fmt::format("{} of the {} held at the end, without ending the process: {}.", size_text(total),
                     size_text(held.meter), largest_of(by_remedy, "{1} by {0}", "; "));
}

void add_line(table& lines, const std::string& label, const std::string& text) {
  lines.rows.push_back({{label, tone::faint}, {text}});
}

void add_worst_stall(table& lines, const saved_run& run, const advice_book& findings) {
  const explain::stall* worst = nullptr;
  // Every program loads its kernels once, so any other stall is the better lead.
  const auto weight = [](const explain::stall& each) {
    return std::pair(each.kind != explain::stall_kind::first_launch && each.seconds > 0.01, each.seconds);
  };
  for (const explain::history& process : run.processes) {
    if (!process.stalls) continue;
    for (const explain::stall& each : *process.stalls) {
      if (each.kind != explain::stall_kind::synchronization &&
          (worst == nullptr || weight(each) > weight(*worst)))
        worst = &each;
    }
  }
  if (worst == nullptr) return;
  add_line(lines, "Stalled",
           fmt::format("{:.3g} s in {} of {} at {} ({}): {}", worst->seconds, counted(worst->count, "call"),
                       worst->call, worst->site, phenomenon_of(worst->kind),
                       findings.words_for("stall", {phenomenon_of(worst->kind)}).remedy));
}

// Workers that selected a GPU and never allocated on it, beside a process that did.
void add_idle_contexts(table& lines, const saved_run& run, const advice_book& findings) {
  std::size_t idle = 0, all = 0;
  std::int64_t bytes = 0;
  for (const explain::history& process : run.processes) {
    for (const int device : devices_in(process)) {
      const explain::ledger& peak = peak_of(process, device).ledger;
      ++all;
      if (peak.device_wide || peak.meter == 0 || peak.managed > 0 ||
          std::ranges::any_of(peak.rows, [](const explain::row& each) {
            return std::string_view(describe(each.item).section) == "allocations";
          }))
        continue;
      ++idle;
      bytes += peak.meter;
    }
  }
  if (idle == 0 || idle == all) return;
  const advice_words words = findings.words_for(
      "idle_contexts", {}, {{"bytes", size_text(bytes)}, {"contexts", counted(idle, "context")}});
  add_line(lines, "Idle", words.cause + ": " + words.remedy);
}

// ", within the budget of 2 GiB,". Nothing if that is not known.
std::string budget_clause(const saved_run& run, const memory_budget& budget) {
  const std::int64_t judged = highest_figure(run, budget.on);
  const std::string figure =
      budget.on == budget_figure::needed ? fmt::format(" of which it needed {},", size_text(judged)) : "";
  if (judged > budget.bytes)
    return fmt::format(",{} {} over the budget of {},", figure, size_text(judged - budget.bytes),
                       size_text(budget.bytes));
  if (!run.gaps.empty()) return "";
  return fmt::format(",{} within the budget of {}{},", figure, size_text(budget.bytes),
                     run.state == run_state::succeeded ? "" : " so far (" + state_words(run.state) + ")");
}

table usual_lines(const saved_run& run, const explain::history& process, const explain::ledger& peak,
                  const ledger_view& view) {
  table lines;
  add_worst_stall(lines, run, view.findings);
  if (const auto marks = marks_compared(process, peak.device, view)) {
    const std::vector<explain::site_row> grown = site_growth(marks->first->ledger, marks->second->ledger);
    if (!grown.empty() && grown[0].bytes > 0)
      add_line(lines, "Grew most",
               fmt::format("{}, by {} from \"{}\" to \"{}\".", grown[0].site, size_text(grown[0].bytes),
                           marks->first->label, marks->second->label));
  }
  std::vector<explain::site_row> sites = site_growth({}, peak);
  std::erase_if(sites, [](const explain::site_row& each) { return each.item == item::base; });
  if (!sites.empty())
    add_line(lines, "Took most",
             fmt::format("{}, with {} of the peak.{}", sites[0].site, size_text(sites[0].bytes),
                         sites[0].owner == explain::pytorch && peak.tensor_sites.empty()
                             ? " That is where its cache grew; a run with --sites follows each tensor."
                         : view.sites ? ""
                                      : " --sites shows every line."));
  add_idle_contexts(lines, run, view.findings);
  add_line(lines, "To win back", what_can_be_freed(process, peak.device, view.advised));
  return lines;
}

}  // namespace

std::string holders_in(const explain::ledger& held) {
  amounts all;
  for (const explain::row& each : held.rows) {
    const bool is_context = std::string_view(describe(each.item).section) == "context";
    all[!each.owner.empty()            ? library_name(each.owner)
        : is_context                   ? "the bare context"
        : each.item == item::pool_idle ? "unused in pools"
                                       : label_of(each.item)] += each.bytes;
  }
  const std::string split =
      held.tensors < 0
          ? ""
          : fmt::format("; PyTorch has {} in tensors and {} in its cache", size_text(held.tensors),
                        size_text(held.allocated_by(explain::pytorch) - held.tensors));
  return largest_of(all, "{} {}", ", ") + split;
}

explain::advice advice_for(item which, const std::string& owner, const explain::advice_by_item& advised) {
  const bool is_block =
      which == item::plain || which == item::rounding || which == item::pool || which == item::vmm;
  auto found = is_block && !owner.empty() ? advised.find("library " + library_name(owner)) : advised.end();
  if (found == advised.end()) found = advised.find(describe(which).name);
  return found == advised.end() ? explain::advice{} : found->second;
}

document lead_document(const saved_run& run, const ledger_view& view) {
  constexpr std::size_t most_failures = 3, most_gaps = 3;
  document content;
  for (const explain::gap& each : std::span(run.gaps).first(std::min(run.gaps.size(), most_gaps)))
    content.emplace_back(paragraph{"cumemlab: " + each.reason + ".", tone::bad});
  if (run.gaps.size() > most_gaps)
    content.emplace_back(paragraph{
        fmt::format("There are {} more gaps, which --format json lists.", run.gaps.size() - most_gaps)});
  const auto [highest, peak] = highest_peak(run);
  if (peak == nullptr) return content;

  std::size_t failures = 0;
  for (const explain::history& process : run.processes) {
    for (const int device : devices_in(process)) {
      const std::optional<last_failure> failed = last_failure_of(process, device);
      if (!failed || failed->is_recovered || process.is_replaced || ++failures > most_failures) continue;
      const failure_words words = words_for(*failed, view.findings);
      table lines;
      add_line(lines, "Cause", words.cause);
      add_line(lines, "What to do", words.remedy);
      add_line(lines, "Held by", words.holders);
      add_idle_contexts(lines, run, view.findings);
      content.insert(content.end(), {heading{2, fmt::format("cumemlab: {} ran out of memory on GPU {}: {}",
                                                            name_of(process), device, words.request)},
                                     lines});
    }
  }
  if (failures > most_failures)
    content.emplace_back(
        paragraph{fmt::format("{} more ran out; their ledgers name the cause.", failures - most_failures)});

  const std::int64_t bytes = peak->ledger.meter;
  const std::string budget = view.budget ? budget_clause(run, *view.budget) : "";
  if (failures > 0 && !view.budget) return content;
  content.insert(content.end(),
                 {heading{2, fmt::format("cumemlab: the peak was {}{}{} in {} on GPU {}: {}",
                                         run.gaps.empty() ? "" : "at least ", size_text(bytes), budget,
                                         name_of(*highest), peak->ledger.device, holders_in(peak->ledger))},
                  usual_lines(run, *highest, peak->ledger, view)});
  return content;
}

}  // namespace cumemlab
