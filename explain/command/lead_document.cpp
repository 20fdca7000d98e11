#include <algorithm>
#include <set>

#include "accounting/frameworks.hpp"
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

// Empty if that is little. Of the context, only a stack that has grown comes back. JAX has no call that gives
// its memory back.
std::string what_can_be_freed(const explain::history& process, int device,
                              const explain::advice_by_item& advised) {
  const explain::ledger& held = end_of(process, device).ledger;
  amounts by_remedy;
  for (const explain::row& each : held.rows) {
    if (describe(each.item).section != "allocations" || library_name(each.owner) == "JAX") continue;
    const std::string remedy = advice_for(each.item, each.owner, advised).freed_by;
    by_remedy[remedy.empty() ? label_of(each.item) : remedy] += each.bytes;
  }
  if (held.tensors >= 0) {
    by_remedy[advice_for(item::plain, explain::pytorch, advised).freed_by] -= held.cache();
    by_remedy[advised.contains("cache_alone") ? advised.at("cache_alone").freed_by : "cache"] = held.cache();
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
  if (total <= held.meter / 10) return "";
  return fmt::format("{} of the {} held at the end, without ending the process: {}.", size_text(total),
                     size_text(held.meter), largest_of(by_remedy, "{1} by {0}", "; "));
}

void add_findings(table& lines, const std::vector<told_finding>& findings, const explain::history& subject,
                  const char* label) {
  constexpr std::size_t most = 3;
  std::set<std::pair<finding_kind, std::string>> said;
  for (const told_finding& each : findings) {
    if (!said.emplace(each.finding.cause, each.site).second || said.size() > most) continue;
    const bool is_anothers = each.process != &subject && each.finding.cause != finding_kind::idle_contexts;
    const std::string cause = (is_anothers ? "in " + name_of(*each.process) + ", " : "") + each.words.cause;
    lines.add(said.size() == 1 ? label : "Also", cause);
    if (said.size() == 1) lines.add("What to do", each.words.remedy);
  }
}

void add_experiment(table& lines, const std::vector<told_finding>& findings) {
  if (!findings.empty() && !findings.front().words.experiment.empty())
    lines.add("Experiment", "cumemlab show " + findings.front().words.experiment);
}

std::string others_text(const explain::failure_facts& facts) {
  std::vector<std::string> listed;
  for (const explain::neighbour& each : facts.neighbours)
    listed.push_back(fmt::format("{}process {}: {}", each.program.empty() ? "" : each.program + ", ",
                                 each.pid, size_text(each.bytes)));
  if (facts.others <= 0) return "no other process";
  return "other processes, " + size_text(facts.others) +
         (listed.empty() ? "" : " (" + joined(listed, "; ") + ")");
}

void add_failure(document& content, const explain::history& process, const last_failure& failed,
                 std::vector<told_finding> findings) {
  const explain::failure_facts& facts = failed.facts;
  const explain::ledger& held = failed.held;
  std::string headline = fmt::format("cumemlab: {} ran out of memory", name_of(process));
  if (!facts.site.empty()) headline += " at " + short_site(facts.site);
  if (!facts.library_site.empty()) headline += ", through " + facts.library_site;
  if (facts.bytes > 0) headline += ", asking for " + size_text(facts.bytes);

  std::erase_if(findings, [&](const told_finding& each) {
    return each.finding.cause != finding_kind::idle_contexts &&
           (each.process != &process || each.device != held.device);
  });
  table lines;
  add_findings(lines, findings, process, "Cause");
  last_failure without_site = failed;
  without_site.facts.site.clear();
  lines.add("Refused", fmt::format("{} (GPU {}).", request_text(without_site), held.device));
  lines.add("Held by",
            fmt::format("this process, {}{}{}.", size_text(held.meter),
                        held.meter > 0 ? " (" + holders_in(held) + ")" : "",
                        facts.card_free >= 0 && !held.device_wide ? "; " + others_text(facts) : ""));
  for (const look& each : failed.looks) lines.add("In " + each.framework, split_text(each));
  add_experiment(lines, findings);
  content.insert(content.end(), {heading{2, headline}, lines});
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

// A short run gives growth no time to show, and a framework that was not asked hides everything.
std::string calm_text(const saved_run& run, const explain::history& process, const explain::ledger& peak) {
  if (!run.gaps.empty()) return "not known, since the ledger is incomplete.";
  for (const explain::framework& each : explain::frameworks) {
    const std::string name(each.name);
    if (peak.allocated_by(name) >= peak.meter / 2 && peak.meter > 0 &&
        std::ranges::count(process.looks, name, &look::framework) == 0)
      return fmt::format("nothing stands out, but what {} holds was not seen.", name);
  }
  return "nothing stands out.";
}

table usual_lines(const saved_run& run, const explain::history& process, const explain::ledger& peak,
                  const std::vector<told_finding>& findings, const ledger_view& view) {
  table lines;
  add_findings(lines, findings, process, "Finding");
  if (findings.empty()) lines.add("Finding", calm_text(run, process, peak));
  if (run.state == run_state::failed && run.gaps.empty())
    lines.add("Ended", "with an error or by a signal. No refusal of GPU memory was seen to cause that.");
  if (const auto marks = marks_compared(process, peak.device, view)) {
    const std::vector<explain::site_row> grown = site_growth(marks->first->ledger, marks->second->ledger);
    if (!grown.empty() && grown[0].bytes > 0)
      lines.add("Grew most",
                fmt::format("{}, by {} from \"{}\" to \"{}\".", grown[0].site, size_text(grown[0].bytes),
                            marks->first->label, marks->second->label));
  }
  std::vector<explain::site_row> sites = site_growth({}, peak);
  std::erase_if(sites, [](const explain::site_row& each) { return each.item == item::base; });
  if (!sites.empty()) {
    const bool is_cache = sites[0].owner == explain::pytorch && peak.tensor_sites.empty();
    const char* advice = is_cache ? "; a run with --sites follows each tensor" : ". --sites shows every line";
    lines.add("Took most",
              fmt::format("{}, with {} of the peak{}{}.", sites[0].site, size_text(sites[0].bytes),
                          is_cache ? ". That is where its cache grew" : "", view.sites ? "" : advice));
  }
  for (const look& each : fullest_looks(process, peak.device))
    lines.add("In " + each.framework, fmt::format("at {:.2f} s, {}", each.seconds, split_text(each)));
  if (const std::string freed = what_can_be_freed(process, peak.device, view.advised); !freed.empty())
    lines.add("To win back", freed);
  add_experiment(lines, findings);
  return lines;
}

}  // namespace

std::string holders_in(const explain::ledger& held) {
  amounts all;
  for (const explain::row& each : held.rows) {
    const bool is_context = describe(each.item).section == "context";
    all[!each.owner.empty()            ? library_name(each.owner)
        : is_context                   ? "the bare context"
        : each.item == item::pool_idle ? "unused in pools"
                                       : label_of(each.item)] += each.bytes;
  }
  const std::string largest = largest_of(all, "{} {}", ", ");
  return held.tensors < 0 ? largest
                          : fmt::format("{}; PyTorch has {} in tensors and {} in its cache", largest,
                                        size_text(held.tensors), size_text(held.cache()));
}

explain::advice advice_for(item which, const std::string& owner, const explain::advice_by_item& advised) {
  const bool is_librarys = (is_block(which) || which == item::rounding) && !owner.empty();
  auto found = is_librarys ? advised.find("library " + library_name(owner)) : advised.end();
  if (found == advised.end()) found = advised.find(describe(which).name);
  return found == advised.end() ? explain::advice{} : found->second;
}

document lead_document(const saved_run& run, const ledger_view& view) {
  constexpr std::size_t most_gaps = 3;
  const std::size_t most_failures = view.in_full ? 16 : 2;
  document content;
  for (const explain::gap& each : std::span(run.gaps).first(std::min(run.gaps.size(), most_gaps)))
    content.emplace_back(paragraph{"cumemlab: " + each.reason + ".", tone::bad});
  if (run.gaps.size() > most_gaps)
    content.emplace_back(paragraph{
        fmt::format("There are {} more gaps, which --format json lists.", run.gaps.size() - most_gaps)});
  const auto [highest, peak] = highest_peak(run);
  if (peak == nullptr) return content;

  const std::vector<told_finding> findings = findings_of(run, view.advice());
  std::size_t failures = 0;
  for (const process_on_gpu& each : current_on_gpus(run)) {
    const std::optional<last_failure> failed = fatal_failure_of(*each.process, each.device);
    if (failed && ++failures <= most_failures) add_failure(content, *each.process, *failed, findings);
  }
  if (failures > most_failures)
    content.emplace_back(
        paragraph{fmt::format("{} more ran out, which --all shows.", failures - most_failures)});

  const std::int64_t bytes = peak->ledger.meter;
  const std::string budget = view.budget ? budget_clause(run, *view.budget) : "";
  if (failures > 0 && !view.budget) return content;
  content.emplace_back(
      heading{2, fmt::format("cumemlab: the peak was {}{}{} in {} on GPU {}: {}",
                             run.gaps.empty() ? "" : "at least ", size_text(bytes), budget, name_of(*highest),
                             peak->ledger.device, holders_in(peak->ledger))});
  if (failures == 0) content.emplace_back(usual_lines(run, *highest, peak->ledger, findings, view));
  return content;
}

}  // namespace cumemlab
