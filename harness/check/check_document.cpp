#include <set>

#include "check/check_output.hpp"
#include "compare/compare_output.hpp"

namespace cumemlab {
namespace {

struct environment_group {
  std::vector<outcome_group> outcomes;
  std::set<std::string> runs;
};

cell verdict_cell(verdict which) {
  const tone shade = which == verdict::ok        ? tone::good
                     : which >= verdict::changed ? tone::bad
                                                 : tone::warning;
  return {to_string(which), shade};
}

// In order of first appearance.
std::vector<environment_group> groups_of(const std::vector<judgement>& judgements, const peer_review& peers) {
  std::vector<environment_group> groups;
  std::map<std::string, std::size_t> places;
  for (outcome_group& outcome : group_by_outcome(judgements, peers)) {
    const auto [place, is_new] =
        places.emplace(environment_folder(outcome.first->result->environment), groups.size());
    environment_group& group = is_new ? groups.emplace_back() : groups[place->second];
    group.runs.insert(outcome.runs.begin(), outcome.runs.end());
    group.outcomes.push_back(std::move(outcome));
  }
  return groups;
}

// What is true of many readings at once is said once: why they are unrecorded, skipped or untrustworthy.
void add_notes(document& content, const environment_group& group) {
  std::set<std::string> notes;
  for (const auto& [judged, runs] : group.outcomes) {
    notes.insert(judged->notes.begin(), judged->notes.end());
    for (const finding& each : judged->findings) {
      if (each.verdict == verdict::unrecorded) notes.insert("unrecorded: " + each.detail);
      if (each.verdict == verdict::skipped) {
        notes.insert(
            fmt::format("skipped {} {}: {}", judged->result->experiment.name, each.case_id, each.detail));
      }
    }
  }
  if (!notes.empty()) content.emplace_back(bullets{{notes.begin(), notes.end()}});
}

void add_failures(document& content, const outcome_group& outcome, bool name_runs) {
  const judgement& judged = *outcome.first;
  const std::string& name = judged.result->experiment.name;
  std::map<std::string, std::vector<std::string>> cases_by_cause;
  for (const finding& each : judged.findings) {
    if (each.verdict < verdict::changed || !each.whole_case) continue;
    std::vector<std::string>& cases = cases_by_cause[each.detail];
    if (cases.empty() || cases.back() != each.case_id) cases.push_back(each.case_id);
  }
  for (const finding& each : judged.findings) {
    if (each.verdict < verdict::changed) continue;
    table lines;
    if (name_runs) lines.rows.push_back({{"run"}, {some_of(outcome.runs)}});
    std::string subject = each.case_id + " / " + each.observed.name;
    std::string to_repeat = each.case_id;
    if (each.whole_case) {
      const auto cases = cases_by_cause.extract(each.detail);
      if (cases.empty()) continue;
      if (cases.mapped().size() > 1) to_repeat.clear();
      subject = cases.mapped().size() > 3 ? counted(cases.mapped().size(), "case") : joined(cases.mapped());
    } else {
      lines.add("reading", reading_words(judged.result->experiment, each.case_id, each.observed.name));
      if (!each.expected().empty()) lines.rows.push_back({{"expected"}, {each.expected()}});
      lines.rows.push_back({{"observed"}, {to_string(each.observed.values, each.observed.unit), tone::bad}});
    }
    lines.rows.push_back({{each.verdict == verdict::changed ? "because" : "cause"}, {each.detail}});
    if (!each.caveat.empty())
      lines.rows.insert(lines.rows.end(),
                        {{{"note"}, {each.caveat, tone::warning}}, {{"accept"}, {each.accept_command}}});
    lines.rows.push_back({{"repeat"}, {repeat_command(*judged.result, to_repeat)}});
    content.emplace_back(heading{3, fmt::format("{}: {} / {}", to_string(each.verdict), name, subject)});
    content.emplace_back(lines);
  }
}

// Whoever sets a parameter wants to see the readings, which nothing is expected of.
void add_readings(document& content, const environment_group& group, bool every_reading) {
  table readings{{"experiment", "case", "reading", "observed", "expected", "verdict"}};
  if (group.runs.size() > 1) readings.columns.emplace_back("run");
  for (const auto& [judged, runs] : group.outcomes) {
    for (const finding& each : judged->findings) {
      if (!every_reading && !each.case_id.ends_with(']')) continue;
      readings.rows.push_back({{judged->result->experiment.name},
                               {each.case_id},
                               {each.observed.name},
                               {to_string(each.observed.values, each.observed.unit)},
                               {each.expected()},
                               verdict_cell(each.verdict)});
      if (group.runs.size() > 1) readings.rows.back().push_back({some_of(runs)});
    }
  }
  if (!readings.rows.empty()) content.emplace_back(readings);
}

table overview_of(const environment_group& group) {
  table overview{{"experiment", "verdict", "readings", "phenomenon"}};
  if (group.runs.size() > 1) overview.columns.insert(overview.columns.begin() + 1, "runs");
  std::map<std::string, std::tuple<std::size_t, verdict_counts, std::string>> experiments;
  for (const auto& [judged, runs] : group.outcomes) {
    auto& [run_count, counts, title] = experiments[judged->result->experiment.name];
    run_count += runs.size();
    counts.add(*judged, runs.size());
    title = judged->result->experiment.title;
  }
  for (const auto& [name, summary] : experiments) {
    const auto& [run_count, counts, title] = summary;
    std::vector<cell> row{{name}, verdict_cell(counts.worst()), {to_string(counts)}, {title}};
    if (group.runs.size() > 1) row.insert(row.begin() + 1, {std::to_string(run_count)});
    overview.rows.push_back(row);
  }
  return overview;
}

void add_group(document& content, const environment_group& group, const check_view& view) {
  const result& first = *group.outcomes.front().first->result;
  std::string origin = fmt::format("Recorded {:.10} in {}", first.recorded_at,
                                   first.path.has_parent_path() ? first.path.parent_path().string() : ".");
  if (group.runs.size() > 1)
    origin = fmt::format("{} runs: {}", group.runs.size(), some_of({group.runs.begin(), group.runs.end()}));
  content.emplace_back(heading{2, environment_label(first.environment)});
  content.emplace_back(paragraph{origin, tone::faint});
  content.emplace_back(overview_of(group));
  add_notes(content, group);
  add_readings(content, group, view.every_reading);
  for (const outcome_group& outcome : group.outcomes) add_failures(content, outcome, group.runs.size() > 1);
}

void add_claims(document& content, const std::vector<judgement>& judgements) {
  table contradicted{{"experiment", "source", "says"}};
  std::set<const claim*> listed;
  for (const judgement& judged : judgements) {
    for (const claim_finding& each : judged.claims) {
      if (each.status != claim_status::contradicted || !listed.insert(each.claim).second) continue;
      contradicted.rows.push_back(
          {{judged.result->experiment.name}, {to_string(each.claim->source.kind)}, {each.claim->says}});
    }
  }
  add_section(content, {2, "Claims that the readings contradict (these never fail a check)"}, contradicted);
}

paragraph conclusion(const std::vector<judgement>& judgements, const peer_review& peers, bool strict) {
  const verdict_counts counts = count_verdicts(judgements);
  const std::string tally =
      fmt::format("Readings: {} ok, {} changed, {} unrecorded, {} inconclusive, {} error, {} skipped.",
                  counts[verdict::ok], counts[verdict::changed], counts[verdict::unrecorded],
                  counts[verdict::inconclusive], counts[verdict::error], counts[verdict::skipped]);
  const verdict worst = counts.worst();
  if (worst < verdict::changed && !peers.dissents.empty())
    return {"Runs disagree with their peers. " + tally, tone::bad};
  if (worst < verdict::changed && !describe_gaps(peers.gaps).empty())
    return {"Nothing changed in what was measured, but not everything was. " + tally,
            strict ? tone::bad : tone::warning};
  if (worst < verdict::changed && strict && !unreachable_rules_in(judgements).empty())
    return {"Some rules can never apply, which --strict refuses. " + tally, tone::bad};
  if (worst == verdict::ok) return {"Nothing changed. " + tally, tone::good};
  if (worst == verdict::changed) return {"Something changed. " + tally, tone::bad};
  if (worst != verdict::unrecorded) return {"Could not measure everything. " + tally, tone::bad};
  return {fmt::format("{}. {} To record them, use cumemlab accept.",
                      strict ? "Some readings are unrecorded, which --strict refuses"
                             : "Nothing changed that has been recorded",
                      tally),
          strict ? tone::bad : tone::warning};
}

}  // namespace

std::string to_string(const verdict_counts& counts) {
  using enum verdict;
  std::vector<std::string> parts;
  for (const verdict which : {ok, changed, unrecorded, inconclusive, error, skipped}) {
    if (counts[which] > 0) parts.push_back(fmt::format("{} {}", counts[which], to_string(which)));
  }
  return parts.empty() ? "none" : joined(parts);
}

document check_document(const std::vector<judgement>& judgements, const peer_review& peers,
                        const check_view& view, const std::vector<std::pair<heading, table>>& costs) {
  document content;
  for (const environment_group& group : groups_of(judgements, peers)) add_group(content, group, view);
  add_claims(content, judgements);
  add_dissents(content, peers.dissents);
  add_section(content, {2, "Not measured (--strict fails on these)"}, describe_gaps(peers.gaps));
  add_section(content, {2, "Warning: rules that can never apply (--strict fails on these)"},
              unreachable_rules_in(judgements));
  for (const auto& [title, rows] : costs) add_section(content, title, rows);
  content.emplace_back(conclusion(judgements, peers, view.strict));
  return content;
}

}  // namespace cumemlab
