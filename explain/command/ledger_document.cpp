#include "command/ledger_document.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "support/text.hpp"

namespace cumemlab {
namespace {

using explain::advice_by_item;
using explain::describe;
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

std::string right_aligned(const std::string& text) { return fmt::format("{:>10}", text); }

cell mebibytes(std::int64_t bytes) {
  if (bytes > 0 && bytes < (1 << 20) / 20) return {right_aligned("<0.1")};
  return {right_aligned(fmt::format("{:.1f}", static_cast<double>(bytes) / (1 << 20)))};
}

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

table by_item(const std::vector<column>& columns, advice_by_item advised) {
  table made = with_columns({"MiB", "library"}, columns);
  made.columns.insert(made.columns.end(), {"basis", "freed by", "experiment"});
  std::string_view section;
  for (const auto& key : rows_in(columns)) {
    const explain::item_description& meaning = describe(key.first);
    if (std::exchange(section, meaning.section) != meaning.section) {
      add_sum(made, {{meaning.section}, {}}, columns,
              [&](const row& each) { return describe(each.item).section == section; });
    }
    if (key.first == item::unexplained) continue;
    auto& line = add_sum(made, {{fmt::format("  {}", meaning.name)}, {key.second}}, columns,
                         [&](const row& each) { return each.item == key.first && each.owner == key.second; });
    line.insert(line.end(),
                {{meaning.basis}, {advised[meaning.name].freed_by}, {advised[meaning.name].experiment}});
  }
  add_sum(made, {{"meter"}, {}}, columns, [](const row& /*each*/) { return true; }).push_back({"measured"});
  return made;
}

table by_owner(const std::vector<column>& columns) {
  table made = with_columns({"MiB by library"}, columns);
  std::set<std::string> owners;
  for (const auto& key : rows_in(columns)) owners.insert(key.second);
  owners.erase("");
  for (const std::string& owner : owners)
    add_sum(made, {{owner}}, columns, [&](const row& each) { return each.owner == owner; });
  return made;
}

std::vector<const snapshot*> moments(const history& process, int device, occasion kind) {
  std::vector<const snapshot*> found;
  for (const snapshot& each : process.snapshots) {
    if (each.ledger.device == device && each.occasion == kind) found.push_back(&each);
  }
  return found;
}

void add_marks(document& content, const std::vector<const snapshot*>& marks) {
  constexpr std::size_t most = 20;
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
                const advice_by_item& advised) {
  const snapshot& peak = peak_of(process, device);
  const snapshot& end = end_of(process, device);
  const std::vector<const snapshot*> failures = moments(process, device, occasion::failure);
  std::vector<column> columns{{"peak", &peak.ledger}, {"end", &end.ledger}};
  bullets remarks{
      {fmt::format("The peak is at {:.2f} s; nothing changes after {:.2f} s.", peak.seconds, end.seconds)}};
  if (!failures.empty()) {
    columns.push_back({"failure", &failures.back()->ledger});
    remarks.items.push_back(fmt::format("Out of memory{} at {:.2f} s: {}.",
                                        failures.size() > 1 ? " more than once, last" : "",
                                        failures.back()->seconds, failures.back()->label));
  }
  if (end.ledger.device_wide) {
    remarks.items.emplace_back(
        "These figures are device-wide, since NVML has none for this process: what other processes took or "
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
  add_marks(content, moments(process, device, occasion::mark));
  content.emplace_back(remarks);
}

}  // namespace

document ledger_document(const std::vector<history>& processes, const advice_by_item& advised) {
  document content;
  for (const history& process : processes) {
    const std::string name = fmt::format("{} (process {})", process.program, process.pid);
    for (const int device : devices_in(process)) add_device(content, process, device, name, advised);
    for (const std::string& note : process.notes) {
      content.emplace_back(paragraph{
          fmt::format("cumemlab: {}{}: {}.", name, process.snapshots.empty() ? " has no ledger" : "", note),
          tone::warning});
    }
  }
  if (!content.empty()) return content;
  return {paragraph{processes.empty() ? "cumemlab: no use of CUDA was seen."
                                      : "cumemlab: the program started CUDA, but created no context."}};
}

}  // namespace cumemlab
