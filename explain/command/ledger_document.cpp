#include "command/ledger_document.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

namespace cumemlab {
namespace {

using explain::advice_by_item;
using explain::history;
using explain::item;
using explain::ledger;
using explain::occasion;
using explain::row;
using explain::snapshot;

struct column {
  std::string title;
  const ledger* held;
};

std::vector<cell>& add_sum(table& into, std::vector<cell> labels, const std::vector<column>& columns,
                           const std::function<bool(const row&)>& counts) {
  for (const column& each : columns) {
    std::int64_t sum = 0;
    for (const row& one : each.held->rows) sum += counts(one) ? one.bytes : 0;
    labels.push_back(mebibytes(sum));
  }
  return into.rows.emplace_back(std::move(labels));
}

table with_columns(std::vector<std::string> labels, const std::vector<column>& columns) {
  for (const column& each : columns) labels.push_back(right_aligned(each.title));
  return {labels};
}

std::set<std::pair<item, std::string>> rows_in(const std::vector<column>& columns) {
  std::set<std::pair<item, std::string>> keys;
  for (const column& each : columns) {
    for (const row& one : each.held->rows) keys.emplace(one.item, one.owner);
  }
  return keys;
}

// A detail of the row above it, or beside all of them.
void add_detail(table& into, const std::string& name, const std::vector<column>& columns,
                const std::function<std::int64_t(const ledger&)>& bytes_in, const explain::advice& advice) {
  if (std::ranges::all_of(columns, [&](const column& each) { return bytes_in(*each.held) < 0; })) return;
  std::vector<cell>& line = into.rows.emplace_back(std::vector<cell>{{name, tone::faint}, {}});
  for (const column& each : columns)
    line.push_back(bytes_in(*each.held) < 0 ? cell{right_aligned("?")} : mebibytes(bytes_in(*each.held)));
  line.insert(line.end(),
              {{name.starts_with(' ') ? "reported" : "computed"}, {advice.freed_by}, {advice.experiment}});
}

table by_item(const std::vector<column>& columns, const advice_by_item& advised) {
  table made = with_columns({"MiB", "library"}, columns);
  made.columns.insert(made.columns.end(), {"how known", "freed by", "experiment"});
  std::string_view section;
  std::optional<item> last_of_pytorch;
  for (const auto& [which, owner] : rows_in(columns)) {
    if (owner == explain::pytorch && is_block(which)) last_of_pytorch = which;
  }
  for (const auto& key : rows_in(columns)) {
    const explain::item_description& meaning = describe(key.first);
    if (std::exchange(section, meaning.section) != meaning.section) {
      add_sum(made, {{std::string(section)}, {}}, columns,
              [&](const row& each) { return describe(each.item).section == section; });
    }
    if (key.first == item::unexplained) continue;
    auto& line = add_sum(made, {{"  " + label_of(key.first)}, {library_name(key.second)}}, columns,
                         [&](const row& each) { return each.item == key.first && each.owner == key.second; });
    const explain::advice advice = advice_for(key.first, key.second, advised);
    line.insert(line.end(), {{meaning.basis}, {advice.freed_by}, {advice.experiment}});
    if (key.first != last_of_pytorch || key.second != explain::pytorch) continue;
    add_detail(made, "    tensors", columns, &ledger::tensors, {});
    add_detail(made, "    cache", columns, &ledger::cache,
               advised.contains("cache") ? advised.at("cache") : explain::advice{});
  }
  add_sum(made, {{"total (NVML)"}, {}}, columns, [](const row& /*each*/) {
    return true;
  }).push_back({"measured"});
  if (std::ranges::any_of(columns, [](const column& each) { return each.held->pinned > 0; }))
    add_detail(made, "pinned on the host", columns, &ledger::pinned, {"cudaFreeHost", "pinned_memory"});
  return made;
}

table by_owner(const std::vector<column>& columns) {
  table made = with_columns({"MiB by library"}, columns);
  std::set<std::string> owners;
  for (const auto& key : rows_in(columns)) owners.insert(key.second);
  owners.erase("");
  for (const std::string& owner : owners)
    add_sum(made, {{library_name(owner)}}, columns, [&](const row& each) { return each.owner == owner; });
  return made;
}

void add_marks(document& content, const std::vector<const snapshot*>& marks, std::size_t most) {
  if (marks.empty()) return;
  table made{{"mark", right_aligned("seconds"), right_aligned("MiB"), right_aligned("change")}};
  for (std::size_t i = marks.size() - std::min(marks.size(), most); i < marks.size(); ++i) {
    const std::int64_t meter = marks[i]->ledger.meter;
    made.rows.push_back({{marks[i]->label},
                         {right_aligned(fmt::format("{:.2f}", marks[i]->seconds))},
                         mebibytes(meter),
                         i == 0 ? cell{} : mebibytes(meter - marks[i - 1]->ledger.meter)});
  }
  if (marks.size() > most) made.columns.front() = fmt::format("the last {} marks", most);
  content.emplace_back(made);
}

void add_device(document& content, const history& process, int device, const std::string& name,
                const ledger_view& view) {
  constexpr std::size_t most_mark_columns = 12;
  advice_by_item advised = view.advised;
  const snapshot& peak = peak_of(process, device);
  const snapshot& end = end_of(process, device);
  const std::vector<const snapshot*> marks = moments_of(process, device, occasion::mark);
  std::vector<column> columns{{"peak", &peak.ledger}, {"end", &end.ledger}};
  bullets remarks{
      {fmt::format("The peak is at {:.2f} s; nothing changes after {:.2f} s.", peak.seconds, end.seconds)}};
  const std::optional<last_failure> failed = last_failure_of(process, device);
  if (failed) {
    const finding_kind cause = failed->findings.front().cause;
    const std::string phenomenon = to_string(cause);
    const bool is_of_pool = failed->facts.kind == request_kind::pool_block;
    columns.push_back({"failure", &failed->held});
    remarks.items.push_back(fmt::format("Out of memory{} at {:.2f} s{}: {} ({}).",
                                        failed->count > 1 ? " more than once, last" : "", failed->at->seconds,
                                        failed->is_recovered ? ", and recovered" : "", request_text(*failed),
                                        phenomenon));
    if (failed->is_recovered && failed->facts.owner == "program")
      remarks.items.emplace_back(
          "A failure that is handled comes back from the next cudaGetLastError (stale_error).");
    if (is_of_pool && end.ledger.total(item::pool_idle) > 0)
      remarks.items.emplace_back(
          "A pool may keep what it grew by for a request that it refused (pool_refused_request).");
    // A trim gets nothing of what is pending or pinned.
    const bool is_pending =
        cause == finding_kind::pool_non_extension || cause == finding_kind::pool_fragmentation;
    if (cause == finding_kind::pool_survivors)
      advised["pool_idle"] = {advised["survivors"].freed_by, phenomenon};
    if (is_pending || (cause == finding_kind::unknown && is_of_pool))
      advised["pool_idle"] = {advised["pending"].freed_by, is_pending ? phenomenon : ""};
    if (is_of_pool) advised["pool"].freed_by = advised["refused_pool"].freed_by;
  }
  for (std::size_t i = marks.size() - std::min(marks.size(), most_mark_columns);
       view.mark_columns && i < marks.size(); ++i)
    columns.push_back({marks[i]->label, &marks[i]->ledger});
  if (view.mark_columns && marks.size() > most_mark_columns)
    remarks.items.push_back(fmt::format("Only the last {} marks have columns.", most_mark_columns));
  if (end.ledger.device_wide) {
    remarks.items.emplace_back(
        "These sizes are device-wide, since NVML has none for this process: what other processes took or "
        "freed meanwhile is in them.");
  }
  if (const std::int64_t managed = std::max(peak.ledger.managed, end.ledger.managed); managed > 0) {
    remarks.items.push_back(
        fmt::format("{} MiB of managed memory is in no row: NVML does not count it for a process.",
                    trimmed(mebibytes(managed).text)));
  }
  content.emplace_back(heading{2, fmt::format("cumemlab: {} on GPU {}, {}", name, device, end.ledger.gpu)});
  content.emplace_back(by_item(columns, advised));
  if (const table owners = by_owner(columns); !owners.rows.empty()) content.emplace_back(owners);
  for (const look& each : failed && !failed->is_recovered ? failed->looks : fullest_looks(process, device))
    add_holders(content, each, view);
  add_marks(content, marks, view.in_full || view.mark_columns ? 20 : 6);
  add_sites(content, process, device, view);
  content.emplace_back(remarks);
}

// Ranks are alike if all that would be printed of them is, to a MiB, apart from times and the GPU's number.
std::string likeness_of(const history& process) {
  std::string text = fmt::format("{} {}{}", process.restart, process.program, joined(process.notes));
  for (const int device : devices_in(process)) {
    std::vector<const snapshot*> shown = moments_of(process, device, occasion::mark);
    shown.insert(shown.end(), {&peak_of(process, device), &end_of(process, device)});
    if (const auto failed = last_failure_of(process, device)) {
      text += fmt::format("{}{}", failed->at->label, failed->is_recovered);
      shown.push_back(failed->at);
    }
    for (const snapshot* each : shown) {
      text += "\n" + each->ledger.gpu + each->label;
      for (const row& one : each->ledger.rows)
        text += fmt::format(" {} {} {}", describe(one.item).name, one.owner, (one.bytes + (1 << 19)) >> 20);
    }
  }
  return text;
}

// Those that ran out, and then the largest.
std::set<const history*> worth_a_ledger(const std::vector<std::vector<const history*>>& groups,
                                        const ledger_view& view) {
  constexpr std::size_t most = 2;
  std::vector<std::tuple<bool, bool, std::int64_t, const history*>> weights;
  for (const std::vector<const history*>& alike : groups) {
    auto& [is_current, has_failed, peak, process] =
        weights.emplace_back(!alike[0]->is_replaced, false, 0, alike[0]);
    for (const int device : devices_in(*process)) {
      has_failed = has_failed || fatal_failure_of(*process, device);
      peak = std::max(peak, peak_of(*process, device).ledger.meter);
    }
  }
  std::ranges::sort(weights, std::greater{});
  std::set<const history*> chosen;
  for (const auto& each : weights) {
    if (view.in_full || chosen.size() < most) chosen.insert(std::get<const history*>(each));
  }
  return chosen;
}

}  // namespace

std::string label_of(item which) {
  return which == item::plain      ? "cudaMalloc"
         : which == item::observer ? "explain itself"
                                   : describe(which).name;
}

std::string right_aligned(const std::string& text) { return fmt::format("{:>10}", text); }

cell mebibytes(std::int64_t bytes) {
  if (bytes != 0 && std::abs(bytes) < (1 << 20) / 20) return {right_aligned(bytes > 0 ? "<0.1" : ">-0.1")};
  return {right_aligned(fmt::format("{:.1f}", static_cast<double>(bytes) / (1 << 20)))};
}

document ledger_document(const saved_run& run, const ledger_view& view) {
  std::vector<std::vector<const history*>> groups;
  std::map<std::string, std::size_t> places;
  for (const history& process : run.processes) {
    const std::string likeness = (process.rank.empty() ? "" : "rank ") + likeness_of(process);
    const std::size_t place = places.try_emplace(likeness, groups.size()).first->second;
    (place == groups.size() ? groups.emplace_back() : groups[place]).push_back(&process);
  }
  document content = lead_document(run, view);
  const std::set<const history*> shown = worth_a_ledger(groups, view);
  std::size_t left_out = 0;
  for (const std::vector<const history*>& alike : groups) {
    const history& process = *alike.front();
    if (!process.snapshots.empty() && !shown.contains(&process)) ++left_out;
    const std::string name =
        alike.size() == 1 ? name_of(process)
        : process.rank.empty()
            ? fmt::format("{} processes are alike; {}", alike.size(), name_of(process))
            : fmt::format("ranks {} are alike; {}", ranges_text(transformed(alike, &history::rank)),
                          name_of(process));
    for (const int device : shown.contains(&process) ? devices_in(process) : std::vector<int>{})
      add_device(content, process, device, name, view);
    for (const std::string& note : process.notes) {
      if (std::ranges::count(process.gaps, note, &explain::gap::reason) == 0)
        content.emplace_back(paragraph{fmt::format("cumemlab: {}: {}.", name, note), tone::warning});
    }
    for (const history* each : alike) {
      if (!each->stalls || each->snapshots.empty() || (!view.in_full && !shown.contains(each))) continue;
      content.emplace_back(heading{2, "cumemlab: what stalled in " + name_of(*each)});
      for (const bool are_asked : {false, true}) add_stalls(content, *each->stalls, are_asked, view.in_full);
    }
  }
  if (left_out > 0)
    content.emplace_back(paragraph{fmt::format("--all shows {}.", counted(left_out, "more ledger"))});
  add_gpu_totals(content, run);
  if (!content.empty()) return content;
  return {paragraph{run.processes.empty() ? "cumemlab: no use of CUDA was seen."
                                          : "cumemlab: the program started CUDA, but created no context."}};
}

}  // namespace cumemlab
