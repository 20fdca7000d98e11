#include <algorithm>
#include <utility>

#include "check/check_output.hpp"
#include "compare/compare_output.hpp"
#include "corpus/result_file.hpp"
#include "support/console.hpp"
#include "support/document.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

json source_json(const source& cited) {
  return {{"kind", to_string(cited.kind)}, {"title", cited.title}, {"url", cited.url}};
}

json finding_json(const finding& found) {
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
          {"detail", found.full_detail()},
          {"whole_case", found.whole_case}};
}

json evidence_json(const claim_evidence& each) {
  return {{"case", each.case_id},
          {"reading", each.observed.name},
          {"expected", to_string(*each.test)},
          {"observed", to_string(each.observed.values, each.observed.unit)}};
}

json claim_json(const claim_finding& found) {
  return {{"name", found.claim->name},
          {"says", found.claim->says},
          {"if_contradicted", found.claim->if_contradicted},
          {"source", source_json(found.claim->source)},
          {"status", to_string(found.status)},
          {"against", transformed(found.against, evidence_json)}};
}

json reported_json(const reported_value& reported) {
  return {{"case", reported.case_name},
          {"reading", reported.reading},
          {"value", to_json(reported.value.value)},
          {"text", to_string(reported.value)},
          {"gpu", reported.gpu},
          {"driver", reported.driver},
          {"note", reported.note},
          {"source", source_json(reported.source)}};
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
                         to_string(each->observed.values, each->observed.unit), each->full_detail());
    }
    if (std::ranges::find(lines, line) == lines.end()) lines.push_back(line);
  }
  test.message = joined(lines, "\n") + "\nrepeat: " + repeat_command(result, test.name);
  return test;
}

// One for each of the result's files, named by its run if `runs` is given.
void add_suites(const junit_sink& suites, const judgement& judged, const std::vector<std::string>* runs,
                bool strict) {
  const result& each = *judged.result;
  std::vector<std::vector<const finding*>> by_case;
  for (const finding& found : judged.findings) {
    if (by_case.empty() || by_case.back().back()->case_id != found.case_id) by_case.emplace_back();
    by_case.back().push_back(&found);
  }
  junit_suite suite{"", {}, judged.notes};
  std::vector<std::size_t> places;
  for (const auto& findings : by_case) {
    suite.cases.push_back(as_junit_case(each, findings, strict));
    places.push_back(std::ranges::find(each.experiment.cases, findings.front()->case_id, case_id) -
                     each.experiment.cases.begin());
  }
  const std::vector<origin> files = origins_of(each);
  for (std::size_t i = 0; i < files.size(); ++i) {
    suite.name = fmt::format("{} on {}{}", each.experiment.name, environment_label(each.environment),
                             runs != nullptr ? ", " + (*runs)[i] : "");
    for (std::size_t j = 0; j < places.size(); ++j)
      suite.cases[j].seconds = places[j] < files[i].seconds.size() ? files[i].seconds[places[j]] : 0;
    suites(suite);
  }
}

}  // namespace

json counts_json(const verdict_counts& counts) {
  json object = json::object();
  for (std::size_t i = 0; i < counts.counts.size(); ++i)
    object[to_string(static_cast<verdict>(i))] = counts.counts.at(i);
  return object;
}

std::vector<std::string> unreachable_rules_in(const std::vector<judgement>& judgements) {
  std::vector<std::string> all;
  for (const judgement& judged : judgements)
    all.insert(all.end(), judged.unreachable_rules.begin(), judged.unreachable_rules.end());
  return all;
}

exit_code exit_code_for(const std::vector<judgement>& judgements, const peer_review& peers, bool strict) {
  if (strict && !describe_gaps(peers.gaps).empty()) return exit_not_measured;
  return std::max({exit_code_for(count_verdicts(judgements), strict), exit_code_for(peers.dissents),
                   strict && !unreachable_rules_in(judgements).empty() ? exit_changed : exit_unchanged});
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
          {"readings", transformed(judged.findings, finding_json)},
          {"claims", transformed(judged.claims, claim_json)},
          {"reported", transformed(judged.expectations->reported, reported_json)}};
}

// A fleet's JSON would not fit in memory, so the results are printed one by one in place of a null.
void print_check_json(const std::vector<judgement>& judgements, const peer_review& peers, bool strict) {
  const verdict_counts counts = count_verdicts(judgements);
  const std::string frame =
      to_text({{"exit_code", static_cast<int>(exit_code_for(judgements, peers, strict))},
               {"counts", counts_json(counts)},
               {"dissents", dissents_json(peers.dissents)},
               {"gaps", describe_gaps(peers.gaps)},
               {"warnings", unreachable_rules_in(judgements)},
               {"results", json::array({nullptr})}});
  const std::size_t gap = frame.rfind("null");
  print(frame.substr(0, gap));
  const char* separator = "";
  for (const judgement& judged : judgements) {
    json entry = result_json(judged);
    const std::vector<origin> files = origins_of(*judged.result);
    for (std::size_t i = 0; i < files.size(); ++i) {
      entry.update({{"recorded_at", files[i].recorded_at},
                    {"file", files[i].path},
                    {"run", peers.run_names.at(judged.result)[i]}});
      print(std::exchange(separator, ",") + to_text(entry));
    }
  }
  print(frame.substr(gap + 4));
}

void print_check_csv(const std::vector<judgement>& judgements, const peer_review& peers) {
  std::map<std::tuple<const result*, std::string_view, std::string_view>, std::string> of_peers;
  for (const dissent& each : peers.dissents) of_peers[{each.result, each.case_id, each.reading}] = each.peers;
  print(csv_row({"gpu", "driver", "experiment", "case", "reading", "value", "unit", "verdict", "expected",
                 "judged_against", "user_mode_only", "repetitions", "detail", "file", "run", "peers"}));
  const auto open_row = [](const std::vector<std::string>& fields) {
    std::string row = csv_row(fields);
    row.back() = ',';
    return row;
  };
  for (const judgement& judged : judgements) {
    const result& each = *judged.result;
    std::vector<std::pair<std::string, std::string>> around_file;
    for (const finding& found : judged.findings) {
      const samples& seen = found.observed;
      const auto differs = of_peers.find({&each, found.case_id, seen.name});
      around_file.emplace_back(
          open_row({each.environment.gpu, each.environment.driver.text, each.experiment.name, found.case_id,
                    seen.name, seen.values.empty() ? "" : plain_text(median(seen.values)),
                    seen.name.empty() ? "" : to_string(seen.unit), to_string(found.verdict), found.expected(),
                    found.judged_against(), each.environment.user_mode_only ? "true" : "false",
                    std::to_string(seen.values.size()), found.full_detail()}),
          csv_row({differs == of_peers.end() ? "" : differs->second}));
    }
    const std::vector<origin> files = origins_of(each);
    for (std::size_t i = 0; i < files.size(); ++i) {
      const std::string file = open_row({files[i].path, peers.run_names.at(&each)[i]});
      std::string rows;
      for (const auto& [start, end] : around_file) rows.append(start).append(file).append(end);
      print(rows);
    }
  }
}

void print_check_junit(const std::vector<judgement>& judgements, const peer_review& peers, bool strict) {
  std::set<std::string> runs;
  for (const auto& [each, names] : peers.run_names) runs.insert(names.begin(), names.end());
  print_junit([&](const junit_sink& suites) {
    for (const judgement& judged : judgements)
      add_suites(suites, judged, runs.size() > 1 ? &peers.run_names.at(judged.result) : nullptr, strict);
    add_dissents(suites, peers.dissents);
    std::vector<std::string> lacking = describe_gaps(peers.gaps);
    std::ranges::move(unreachable_rules_in(judgements), std::back_inserter(lacking));
    add_gaps(suites, lacking, strict);
  });
}

}  // namespace cumemlab
