#include <algorithm>

#include "compare/compare_output.hpp"

namespace cumemlab {
namespace {

cell direction_cell(direction which) {
  return {to_string(which), which == direction::worse      ? tone::bad
                            : which == direction::better   ? tone::good
                            : which == direction::unranked ? tone::warning
                                                           : tone::plain};
}

std::vector<std::string> missing_ranks(const comparison& compared) {
  std::set<std::string> lines;
  for (const series_comparison& each : compared.compared) {
    for (const difference& found : each.differences) {
      if (found.direction == direction::unranked) lines.insert(found.detail);
    }
  }
  return {lines.begin(), lines.end()};
}

void add_workloads(document& content, const upgrade_verdict& verdict) {
  for (const workload_verdict& each : verdict.workloads) {
    table lines;
    // The heading has the first one's sentence.
    if (&each != &verdict.workloads.front())
      lines.rows.push_back(
          {direction_cell(each.direction),
           {fmt::format("With {}, {}.", each.after->environment.driver.text, each.sentence)}});
    else if (!verdict.of_experiments.empty())
      lines.add("Corpus", verdict.of_experiments);
    for (const auto& [label, text] : each.details) lines.add(label, text);
    if (!lines.rows.empty()) content.emplace_back(lines);
  }
}

void add_verdict(document& content, const comparison& compared, const upgrade_verdict& verdict) {
  const bool several_gpus = std::ranges::any_of(verdict.findings, [&](const driver_finding& each) {
    return each.lead->after->environment.gpu != verdict.findings.front().lead->after->environment.gpu;
  });
  add_workloads(content, verdict);
  table lines;
  std::vector<std::string> commands;
  std::vector<std::string> replays;
  for (const driver_finding& each : verdict.findings) {
    const environment& after = each.lead->after->environment;
    lines.rows.push_back(
        {direction_cell(each.lead->direction),
         {fmt::format("{}, {} with {}{}. {}{}", each.lead->experiment, harm_text(*each.lead),
                      after.driver.text, several_gpus ? " on " + after.gpu : "", each.summary,
                      each.readings > 1 ? ", and " + counted(each.readings - 1, "more reading") : "")}});
    if (!each.bug_command.empty()) commands.push_back(each.bug_command);
    if (!each.replay_command.empty()) replays.push_back(each.replay_command);
  }
  if (!lines.rows.empty()) content.emplace_back(lines);
  if (std::ranges::any_of(verdict.findings, [](const driver_finding& each) {
        return each.lead->direction == direction::worse && each.bug_command.empty();
      })) {
    content.emplace_back(
        paragraph{fmt::format("A change of up to {} is one step of the meter, and needs no bug report.",
                              format_size(meter_step_bytes))});
  }
  if (!verdict.sentence.empty()) {
    content.emplace_back(
        paragraph{(verdict.workloads.empty()
                       ? "This tests CUDA's memory behaviour, not your own programs' speed or results."
                       : "This tests memory, not your programs' speed or results.") +
                  (verdict.limits.empty() ? "" : " Left out: " + joined(verdict.limits, "; ") + ".")});
  }
  add_section(content, {3, "Each driver against the oldest"}, verdict.by_driver);
  add_section(content, {3, "Could not be measured"}, verdict.unmeasured);
  add_section(content, {3, "To rank what is unranked"}, missing_ranks(compared));
  add_section(content, {3, "Warning: more than the driver differs"}, compared.warnings);
  if (!replays.empty())
    content.insert(content.end(), {heading{3, "To see the step at which the pool has changed"},
                                   code{joined(replays, "\n")}});
  if (!commands.empty())
    content.insert(content.end(), {heading{3, "To report what is worse"}, code{joined(commands, "\n")}});
}

std::string peers_sentence(const comparison& compared) {
  if (compared.has_failures) return "Some cases failed or were inconclusive; see cumemlab check.";
  if (!compared.dissents.empty()) return "Runs in the same environment differ; look at those named below.";
  return fmt::format("Runs in the same environment agree on all {}{}.",
                     counted(compared.readings_among_peers, "reading"),
                     describe_gaps(compared.gaps).empty() ? "" : ", but not everything was measured");
}

void add_values(document& content, const series_comparison& compared) {
  const bool many = compared.sides->size() > 2;
  table values{{"experiment", "case", "reading", "before", "after", "change", "direction"}};
  if (many) values.columns.insert(values.columns.end(), {"last with the old value", "first with the new"});
  values.columns.emplace_back("meaning");
  for (const difference& each : compared.differences) {
    if (each.reading.empty()) continue;
    std::vector<cell>& row =
        values.rows.emplace_back(std::vector<cell>{{each.experiment},
                                                   {each.case_id},
                                                   {each.reading},
                                                   {to_string(each.old_values, each.unit)},
                                                   {to_string(each.new_values, each.unit), tone::bad},
                                                   {change_text(each)},
                                                   direction_cell(each.direction)});
    if (many)
      row.insert(row.end(),
                 {{driver_label(each.before->environment)}, {driver_label(each.after->environment)}});
    row.push_back({each.words(), tone::faint});
  }
  if (!values.rows.empty()) content.emplace_back(values);
}

void add_cases(document& content, const series_comparison& compared, const std::string& title,
               bool not_comparable) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const difference& each : compared.differences) {
    if (!each.reading.empty() || (each.kind == difference_kind::not_comparable) != not_comparable) continue;
    groups[{each.experiment, each.detail}].push_back(each.case_id + (each.optional ? " (opt-in)" : ""));
  }
  std::vector<std::string> lines;
  lines.reserve(groups.size());
  for (const auto& [key, cases] : groups)
    lines.push_back(fmt::format("{}, {}: {}", key.first, key.second, joined(cases)));
  add_section(content, {3, title}, lines);
}

paragraph conclusion(const series_comparison& compared) {
  const auto& all = compared.differences;
  const auto values = static_cast<std::size_t>(
      std::ranges::count_if(all, [](const difference& each) { return !each.reading.empty(); }));
  const auto cases = static_cast<std::size_t>(std::ranges::count(all, false, &difference::optional)) - values;
  const std::string total = counted(readings_compared(compared), "comparison");
  const std::string rest =
      cases == 0 ? "" : fmt::format(" {} could not be compared.", counted(cases, "case"));
  if (values == 0)
    return {fmt::format("No reading differs, in {}.{}", total, rest),
            cases == 0 ? tone::good : tone::warning};
  return {fmt::format("{} in {}.{}", counted(values, "difference"), total, rest), tone::bad};
}

}  // namespace

std::string series_label(const series& sides) {
  const std::string& gpu = sides.front().environment.gpu;
  const bool one_gpu =
      std::ranges::all_of(sides, [&](const side& each) { return each.environment.gpu == gpu; });
  std::vector<std::string> labels;
  for (const side& each : sides)
    labels.push_back(one_gpu ? driver_label(each.environment) : environment_label(each.environment));
  return (one_gpu ? gpu + ": " : "") + joined(labels, " → ");
}

std::string change_text(const difference& found) {
  if (found.kind == difference_kind::only_before) return "only before";
  if (found.kind == difference_kind::only_after) return "only after";
  if (found.kind != difference_kind::changed) return to_string(found.kind);
  const std::optional<double> before = as_number(median(found.old_values));
  const std::optional<double> after = as_number(median(found.new_values));
  if (!before || !after) return "";
  if (is_timing(found.unit)) return fmt::format("×{:.2g}", *after / *before);
  return (*after > *before ? "+" : "") +
         to_string(value{static_cast<std::int64_t>(*after - *before)}, found.unit);
}

std::string harm_text(const difference& found) {
  if (found.kind == difference_kind::changed && found.unit == unit::count) {
    const double before = number_or_zero(median(found.old_values));
    const double after = number_or_zero(median(found.new_values));
    if (before >= 100) return fmt::format("{:+.1f} %", 100 * (after / before - 1));
  }
  const bool in_words = found.kind == difference_kind::unsteady ||
                        (found.kind == difference_kind::changed && found.unit == unit::outcome);
  return in_words ? to_string(found.old_values, found.unit) + " → " + to_string(found.new_values, found.unit)
                  : change_text(found);
}

void add_dissents(document& content, const std::vector<dissent>& dissents) {
  table lines{{"run", "driver", "experiment", "case", "reading", "observed", "its peers"}};
  std::set<std::string> runs;
  for (const dissent& each : dissents) {
    runs.insert(each.run);
    lines.rows.push_back({{each.run},
                          {driver_label(each.result->environment)},
                          {each.result->experiment.name},
                          {each.case_id},
                          {each.reading},
                          {each.observed, tone::bad},
                          {each.peers}});
  }
  add_section(content, {2, "Runs that disagree with their peers: " + some_of({runs.begin(), runs.end()})},
              lines);
}

document compare_document(const comparison& compared, const upgrade_verdict& verdict, bool every_row) {
  document content{heading{2, verdict.sentence.empty() ? peers_sentence(compared) : verdict.sentence}};
  add_verdict(content, compared, verdict);
  for (const series_comparison& each : compared.compared) {
    content.emplace_back(heading{2, series_label(*each.sides)});
    if (each.sides->size() < 2) {
      content.emplace_back(paragraph{"There is no other driver to compare this with.", tone::warning});
      continue;
    }
    paragraph counts = conclusion(each);
    if (!every_row && !each.differences.empty()) counts.text += " Add --all to list them.";
    content.emplace_back(counts);
    if (!every_row) continue;
    add_values(content, each);
    add_cases(content, each, "Cases on one side only", false);
    add_cases(content, each, "Cases that could not be compared", true);
  }
  add_dissents(content, compared.dissents);
  if (!verdict.sentence.empty() && !compared.has_failures && compared.readings_among_peers > 0 &&
      compared.dissents.empty())
    content.emplace_back(paragraph{peers_sentence(compared), tone::good});
  return content;
}

}  // namespace cumemlab
