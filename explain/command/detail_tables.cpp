// Call sites, stalls, and each GPU's total.

#include <algorithm>

#include "command/ledger_document.hpp"

namespace cumemlab {
namespace {

using explain::site_row;
using explain::stall_kind;

constexpr std::size_t most_lines = 8;

// A site that PyTorch's tensors have is marked by an owner of its own.
constexpr const char* tensors_owner = "PyTorch's tensors";

void add_site_table(document& content, const std::string& title, const std::vector<site_row>& sites) {
  if (sites.empty()) return;
  table made{{title, "library", right_aligned("MiB"), "call site"}};
  for (const site_row& each : sites)
    made.rows.push_back(
        {{each.owner == tensors_owner || each.item == explain::item::unexplained ? "" : label_of(each.item)},
         {each.owner},
         mebibytes(each.bytes),
         {each.site}});
  content.emplace_back(made);
}

// Where its tensors' lines are known, those at which PyTorch's cache grew are left out.
void keep_largest(std::vector<site_row>& sites) {
  if (std::ranges::count(sites, tensors_owner, &site_row::owner) > 0)
    std::erase_if(sites, [](const site_row& each) {
      return each.owner == explain::pytorch && each.item <= explain::item::vmm;
    });
  std::ranges::stable_sort(sites, std::greater{}, &site_row::bytes);
  if (sites.size() <= most_lines + 1) return;
  site_row rest{.site = fmt::format("({} more, which --all shows)", sites.size() - most_lines)};
  for (; sites.size() > most_lines; sites.pop_back()) rest.bytes += sites.back().bytes;
  sites.push_back(rest);
}

}  // namespace

std::string phenomenon_of(stall_kind kind) {
  return std::array{"implicit_sync", "pageable_copy_stall", "lazy_load_stall", "launch_queue", ""}.at(
      static_cast<std::size_t>(kind));
}

std::optional<std::pair<const explain::snapshot*, const explain::snapshot*>> marks_compared(
    const explain::history& process, int device, const ledger_view& view) {
  const std::vector<const explain::snapshot*> marks = moments_of(process, device, explain::occasion::mark);
  const auto is_named = [&](std::size_t place) {
    return [&view, place](const explain::snapshot* each) {
      return view.between.empty() || each->label == view.between.at(place);
    };
  };
  const auto first = std::ranges::find_if(marks, is_named(0));
  const auto last = std::find_if(marks.rbegin(), marks.rend(), is_named(1));
  if (first == marks.end() || last == marks.rend() || *first == *last) return std::nullopt;
  return std::pair(*first, *last);
}

std::vector<site_row> site_growth(const explain::ledger& before, const explain::ledger& after) {
  const auto knows_tensors = [](const explain::ledger& held) {
    return !held.tensor_sites.empty() || held.tensors == 0 || held.allocated_by(explain::pytorch) == 0;
  };
  const bool by_tensor = knows_tensors(before) && knows_tensors(after) &&
                         !(before.tensor_sites.empty() && after.tensor_sites.empty());
  std::map<std::tuple<explain::item, std::string, std::string>, std::int64_t> changes;
  for (const auto& [held, sign] : {std::pair(&before, -1), std::pair(&after, 1)}) {
    for (const site_row& each : held->sites) {
      const bool is_cache = each.owner == explain::pytorch &&
                            (each.item == explain::item::plain || each.item == explain::item::vmm);
      if (!by_tensor || !is_cache) changes[{each.item, each.owner, each.site}] += sign * each.bytes;
    }
    for (const site_row& each : held->tensor_sites)
      changes[{each.item, tensors_owner, each.site}] += by_tensor ? sign * each.bytes : 0;
  }
  std::vector<site_row> grown;
  for (const auto& [key, bytes] : changes) {
    if (bytes != 0) grown.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), bytes});
  }
  std::ranges::stable_sort(grown, std::greater{}, &site_row::bytes);
  return grown;
}

void add_sites(document& content, const explain::history& process, int device, const ledger_view& view) {
  const auto marks = marks_compared(process, device, view);
  if (marks) {
    std::vector<site_row> grown = site_growth(marks->first->ledger, marks->second->ledger);
    if (!view.in_full && view.between.empty()) grown.resize(std::min(grown.size(), most_lines));
    add_site_table(content, fmt::format("from {} to {}", marks->first->label, marks->second->label), grown);
  }
  for (const std::string& label : view.between) {
    if (std::ranges::count(moments_of(process, device, explain::occasion::mark), label,
                           &explain::snapshot::label) == 0)
      content.emplace_back(paragraph{fmt::format("It has no mark \"{}\".", label), tone::warning});
  }
  if (!view.sites) return;
  const explain::ledger& peak = peak_of(process, device).ledger;
  if (peak.sites.empty())
    content.emplace_back(paragraph{"This journal has no call sites; a new run would have them."});
  const auto add_moment = [&](const char* title, const explain::ledger& held) {
    // Tensors come first: PyTorch's own rows only say where its cache ran empty.
    std::vector<site_row> sites = held.tensor_sites;
    for (site_row& each : sites) each.owner = tensors_owner;
    const auto rest = sites.insert(sites.end(), held.sites.begin(), held.sites.end());
    std::ranges::stable_sort(rest, sites.end(), {},
                             [](const site_row& each) { return std::tie(each.item, each.owner); });
    if (!view.in_full) keep_largest(sites);
    add_site_table(content, title, sites);
  };
  const std::optional<last_failure> failed = last_failure_of(process, device);
  if (!view.in_full && failed && !failed->is_recovered) return add_moment("at the failure", failed->held);
  add_moment("at the peak", peak);
  if (!view.in_full) return;
  const auto add_if_other = [&](const char* title, const explain::ledger& held) {
    if (held.sites != peak.sites || held.tensor_sites != peak.tensor_sites) add_moment(title, held);
  };
  if (failed) add_if_other("at the failure", failed->held);
  add_if_other("at the end", end_of(process, device).ledger);
}

void add_stalls(document& content, std::vector<explain::stall> stalls, bool are_asked, bool in_full) {
  std::erase_if(stalls, [&](const explain::stall& each) {
    return (each.kind == stall_kind::synchronization) != are_asked;
  });
  if (stalls.empty())
    return void(content.emplace_back(paragraph{are_asked ? "No explicit synchronization took 0.1 ms."
                                                         : "No call blocked unasked for 0.1 ms."}));
  std::ranges::stable_sort(stalls, std::greater{}, &explain::stall::seconds);
  table made{{are_asked ? "explicit synchronizations" : "blocked unasked", right_aligned("count"),
              right_aligned("ms"), right_aligned("longest"), "call site"}};
  if (!are_asked) made.columns.insert(made.columns.end() - 1, "phenomenon");
  for (const explain::stall& each : stalls) {
    if (!in_full && made.rows.size() == most_lines) {
      made.rows.push_back(
          {{fmt::format("{} shorter", stalls.size() - most_lines)}, {}, {}, {}, {"(--all shows them)"}});
      made.rows.back().resize(made.columns.size());
      break;
    }
    std::vector<cell>& line =
        made.rows.emplace_back(std::vector<cell>{{each.call},
                                                 {right_aligned(std::to_string(each.count))},
                                                 {right_aligned(fmt::format("{:.1f}", each.seconds * 1000))},
                                                 {right_aligned(fmt::format("{:.1f}", each.longest * 1000))},
                                                 {each.site}});
    if (!are_asked) line.insert(line.end() - 1, {phenomenon_of(each.kind)});
  }
  content.emplace_back(made);
}

void add_gpu_totals(document& content, const saved_run& run) {
  struct total {
    std::string name;
    std::vector<std::string> processes;
    std::int64_t peak = 0, end = 0;
  };
  std::vector<total> totals;
  std::map<std::string, std::size_t> places;
  const std::vector<process_on_gpu> ledgers = current_on_gpus(run);
  if (ledgers.size() < 2 || run.processes.size() < 2) return;
  for (const auto& [process, device, peak, last] : ledgers) {
    const explain::ledger& end = last->ledger;
    const std::string name = fmt::format("GPU {}, {}", device, end.gpu);
    const auto [place, is_new] = places.try_emplace(end.card.empty() ? name : end.card, totals.size());
    total& sum = is_new ? totals.emplace_back(total{name}) : totals[place->second];
    sum.processes.push_back(process->rank.empty() ? fmt::format("process {}", process->pid)
                                                  : "rank " + process->rank);
    // A device-wide meter has the others' memory in it already.
    sum.peak = end.device_wide ? std::max(sum.peak, peak->ledger.meter) : sum.peak + peak->ledger.meter;
    sum.end = end.device_wide ? std::max(sum.end, end.meter) : sum.end + end.meter;
  }
  table made{{"MiB", right_aligned("peaks"), right_aligned("ends"), "of"}};
  for (const total& each : totals)
    made.rows.push_back({{each.name}, mebibytes(each.peak), mebibytes(each.end), {joined(each.processes)}});
  content.insert(
      content.end(),
      {heading{2, "cumemlab: each GPU's total over its processes, whose peaks need not have come together"},
       made});
}

}  // namespace cumemlab
