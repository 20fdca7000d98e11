#include <algorithm>

#include "check/check_output.hpp"
#include "compare/compare_output.hpp"
#include "corpus/result_file.hpp"
#include "support/console.hpp"
#include "support/document.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

json as_json(const source& cited) {
  return {{"kind", to_string(cited.kind)}, {"title", cited.title}, {"url", cited.url}};
}

json as_json(const finding& found) {
  const samples& seen = found.observed;
  return {{"case", found.case_id},
          {"reading", seen.name},
          {"value", seen.values.empty() ? json() : to_json(median(seen.values))},
          {"unit", to_string(seen.unit)},
          {"samples", to_json(seen.values)},
          {"observed", to_string(seen.values, seen.unit)},
          {"verdict", to_string(found.verdict)},
          {"expected", found.expected()},
          {"judged_against", found.judged_against()},
          {"detail", found.detail},
          {"whole_case", found.whole_case}};
}

json as_json(const claim_finding& found) {
  json against = json::array();
  for (const claim_evidence& each : found.against) {
    against.push_back({{"case", each.case_id},
                       {"reading", each.observed.name},
                       {"expected", to_string(*each.test)},
                       {"observed", to_string(each.observed.values, each.observed.unit)}});
  }
  return {{"name", found.claim->name},
          {"says", found.claim->says},
          {"if_contradicted", found.claim->if_contradicted},
          {"source", as_json(found.claim->source)},
          {"status", to_string(found.status)},
          {"against", against}};
}

json as_json(const reported_value& reported) {
  return {{"case", reported.case_name},
          {"reading", reported.reading},
          {"value", to_json(reported.value.value)},
          {"text", to_string(reported.value)},
          {"gpu", reported.gpu},
          {"driver", reported.driver},
          {"note", reported.note},
          {"source", as_json(reported.source)}};
}

template <typename Item>
json as_list(const std::vector<Item>& items) {
  json list = json::array();
  for (const Item& item : items) list.push_back(as_json(item));
  return list;
}

junit_case as_junit_case(const result& result, const std::vector<const finding*>& findings, bool strict) {
  const verdict worst = (*std::ranges::max_element(findings, {}, &finding::verdict))->verdict;
  junit_case test{result.experiment.name, findings.front()->case_id};
  if (worst == verdict::ok) return test;
  const bool fails = worst == verdict::changed || (strict && worst == verdict::unrecorded);
  test.result = worst > verdict::changed ? junit_result::error
                : fails                  ? junit_result::failure
                                         : junit_result::skipped;
  std::vector<std::string> lines;
  for (const finding* each : findings) {
    if (each->verdict == verdict::ok) continue;
    std::string line = fmt::format("{}: {}", to_string(each->verdict), each->detail);
    if (!each->whole_case && each->verdict >= verdict::changed) {
      line = fmt::format("{}: {}: expected {}, observed {} ({})", to_string(each->verdict),
                         each->observed.name, each->expected().empty() ? "a value" : each->expected(),
                         to_string(each->observed.values, each->observed.unit), each->detail);
    }
    if (std::ranges::find(lines, line) == lines.end()) lines.push_back(line);
  }
  test.message = joined(lines, "\n") + "\nrepeat: " + repeat_command(result, test.name);
  return test;
}

}  // namespace

json counts_json(const verdict_counts& counts) {
  json object = json::object();
  for (std::size_t i = 0; i < counts.counts.size(); ++i)
    object[to_string(static_cast<verdict>(i))] = counts.counts.at(i);
  return object;
}

exit_code exit_code_for(const verdict_counts& counts, const peer_review& peers, bool strict) {
  return std::max(exit_code_for(counts, strict), exit_code_for(peers.dissents));
}

json result_json(const judgement& judged) {
  const result& each = *judged.result;
  const verdict_counts counts = count_verdicts(judged);
  return {{"experiment", each.experiment.name},
          {"revision", each.experiment.revision},
          {"title", each.experiment.title},
          {"recorded_at", each.recorded_at},
          {"environment", to_json(each.environment)},
          {"verdict", to_string(counts.worst())},
          {"counts", counts_json(counts)},
          {"notes", judged.notes},
          {"repeat", repeat_command(each, "")},
          {"readings", as_list(judged.findings)},
          {"claims", as_list(judged.claims)},
          {"reported", as_list(judged.expectations->reported)}};
}

// A fleet's JSON would not fit in memory, so the results are printed one by one in place of a null.
void print_check_json(const std::vector<judgement>& judgements, const peer_review& peers, bool strict) {
  const verdict_counts counts = count_verdicts(judgements);
  const std::string frame = to_text({{"exit_code", static_cast<int>(exit_code_for(counts, peers, strict))},
                                     {"counts", counts_json(counts)},
                                     {"dissents", dissents_json(peers.dissents)},
                                     {"results", json::array({nullptr})}});
  const std::size_t gap = frame.rfind("null");
  print(frame.substr(0, gap));
  for (const judgement& judged : judgements) {
    json entry = result_json(judged);
    entry["file"] = judged.result->path.string();
    entry["run"] = peers.run_names.at(judged.result);
    print((&judged == judgements.data() ? "" : ",") + to_text(entry));
  }
  print(frame.substr(gap + 4));
}

std::string check_csv(const std::vector<judgement>& judgements, const peer_review& peers) {
  std::map<std::tuple<const result*, std::string_view, std::string_view>, std::string> of_peers;
  for (const dissent& each : peers.dissents) of_peers[{each.result, each.case_id, each.reading}] = each.peers;
  std::string csv =
      csv_row({"gpu", "driver", "experiment", "case", "reading", "value", "unit", "verdict", "expected",
               "judged_against", "user_mode_only", "repetitions", "detail", "file", "run", "peers"});
  for (const judgement& judged : judgements) {
    const result& each = *judged.result;
    for (const finding& found : judged.findings) {
      const samples& seen = found.observed;
      const auto differs = of_peers.find({&each, found.case_id, seen.name});
      csv +=
          csv_row({each.environment.gpu, each.environment.driver.text, each.experiment.name, found.case_id,
                   seen.name, seen.values.empty() ? "" : plain_text(median(seen.values)),
                   seen.name.empty() ? "" : to_string(seen.unit), to_string(found.verdict), found.expected(),
                   found.judged_against(), each.environment.user_mode_only ? "true" : "false",
                   std::to_string(seen.values.size()), found.detail, each.path.string(),
                   peers.run_names.at(&each), differs == of_peers.end() ? "" : differs->second});
    }
  }
  return csv;
}

std::string check_junit(const std::vector<judgement>& judgements, const peer_review& peers, bool strict) {
  const bool several_runs = std::ranges::any_of(
      peers.run_names, [&](const auto& each) { return each.second != peers.run_names.begin()->second; });
  std::vector<junit_suite> suites;
  for (const judgement& judged : judgements) {
    const result& each = *judged.result;
    junit_suite& suite = suites.emplace_back(
        junit_suite{fmt::format("{} on {}", each.experiment.name, environment_label(each.environment)),
                    {},
                    judged.notes});
    if (several_runs) suite.name += ", " + peers.run_names.at(&each);
    std::vector<std::vector<const finding*>> by_case;
    for (const finding& found : judged.findings) {
      if (by_case.empty() || by_case.back().back()->case_id != found.case_id) by_case.emplace_back();
      by_case.back().push_back(&found);
    }
    for (const auto& findings : by_case) suite.cases.push_back(as_junit_case(each, findings, strict));
  }
  add_dissents(suites, peers.dissents);
  return render_junit(suites);
}

}  // namespace cumemlab
