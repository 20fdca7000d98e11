#include "compare/compare_output.hpp"
#include "corpus/result_file.hpp"
#include "support/document.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

json side_json(const side& where, const std::vector<value>& values, unit unit) {
  return {{"gpu", where.environment.gpu},
          {"driver", where.environment.driver.text},
          {"user_mode_only", where.environment.user_mode_only},
          {"value", values.empty() ? json() : to_json(median(values))},
          {"samples", to_json(values)},
          {"observed", to_string(values, unit)}};
}

// An unsteady side shows all its values, since its median could equal the other side's.
std::string csv_value(const std::vector<value>& values, unit unit) {
  return joined(transformed(representative_values(values, unit), plain_text), " / ");
}

junit_case as_junit_case(const difference& found, const gate& gate) {
  junit_case test{found.experiment, std::string(trimmed(found.case_id + " " + found.reading)),
                  junit_result::failure, found.detail};
  if (!fails(found, gate)) test.result = junit_result::passed;
  if (found.optional) test.result = junit_result::skipped;
  if (found.kind == difference_kind::not_comparable) test.result = junit_result::error;
  if (!found.reading.empty()) {
    test.message =
        fmt::format("{} on {}, {} on {}", to_string(found.old_values, found.unit),
                    driver_label(found.before->environment), to_string(found.new_values, found.unit),
                    driver_label(found.after->environment));
  }
  return test;
}

json verdict_json(const upgrade_verdict& verdict) {
  json findings = json::array();
  for (const driver_finding& each : verdict.findings) {
    const difference& lead = *each.lead;
    findings.push_back({{"direction", to_string(lead.direction)},
                        {"experiment", lead.experiment},
                        {"title", each.title},
                        {"gpu", lead.after->environment.gpu},
                        {"driver", lead.after->environment.driver.text},
                        {"change", harm_text(lead)},
                        {"summary", each.summary},
                        {"readings", each.readings},
                        {"bug_command", each.bug_command},
                        {"replay_command", each.replay_command}});
  }
  json workloads = json::array();
  for (const workload_verdict& each : verdict.workloads) {
    json details = json::object();
    for (const auto& [label, text] : each.details) details[label] = text;
    workloads.push_back({{"direction", to_string(each.direction)},
                         {"workload", each.after->experiment.name},
                         {"gpu", each.after->environment.gpu},
                         {"driver", each.after->environment.driver.text},
                         {"sentence", each.sentence},
                         {"phenomenon", each.phenomenon},
                         {"details", details}});
  }
  return {{"sentence",
           verdict.sentence +
               (verdict.of_experiments.empty() ? "" : " In the experiments, " + verdict.of_experiments)},
          {"workloads", workloads},
          {"advises_against", verdict.advises_against},
          {"findings", findings},
          {"by_driver", verdict.by_driver},
          {"unmeasured", verdict.unmeasured},
          {"limits", verdict.limits}};
}

}  // namespace

void add_dissents(const junit_sink& suites, const std::vector<dissent>& dissents) {
  if (dissents.empty()) return;
  junit_suite suite{"agreement with peers"};
  for (const dissent& each : dissents) {
    suite.cases.push_back({each.result->experiment.name,
                           fmt::format("{} {} on {}", each.case_id, each.reading, each.run),
                           each.reading.empty() ? junit_result::error : junit_result::failure,
                           fmt::format("{}; its peers: {}", each.observed, each.peers)});
  }
  suites(suite);
}

void add_gaps(const junit_sink& suites, const std::vector<std::string>& lines, bool strict) {
  junit_suite suite{"completeness"};
  for (const std::string& line : lines)
    suite.cases.push_back({"all", line, strict ? junit_result::error : junit_result::skipped, line});
  if (!lines.empty()) suites(suite);
}

json dissents_json(const std::vector<dissent>& dissents) {
  json list = json::array();
  for (const dissent& each : dissents) {
    list.push_back({{"run", each.run},
                    {"gpu", each.result->environment.gpu},
                    {"driver", each.result->environment.driver.text},
                    {"user_mode_only", each.result->environment.user_mode_only},
                    {"experiment", each.result->experiment.name},
                    {"case", each.case_id},
                    {"reading", each.reading},
                    {"observed", each.observed},
                    {"peers", each.peers}});
  }
  return list;
}

json compare_json(const comparison& compared, const upgrade_verdict& verdict) {
  json all = json::array();
  for (const series_comparison& each : compared.compared) {
    json environments = json::array();
    for (const side& where : *each.sides) {
      environments.push_back(to_json(where.environment));
      environments.back().erase("source_hash");
      environments.back().erase("libraries");
    }
    json differences = json::array();
    for (const difference& found : each.differences) {
      differences.push_back({{"kind", to_string(found.kind)},
                             {"experiment", found.experiment},
                             {"case", found.case_id},
                             {"reading", found.reading},
                             {"unit", found.reading.empty() ? "" : to_string(found.unit)},
                             {"before", side_json(*found.before, found.old_values, found.unit)},
                             {"after", side_json(*found.after, found.new_values, found.unit)},
                             {"change", change_text(found)},
                             {"direction", to_string(found.direction)},
                             {"detail", found.detail}});
    }
    all.push_back({{"label", series_label(*each.sides)},
                   {"environments", environments},
                   {"readings_compared", readings_compared(each)},
                   {"differences", differences}});
  }
  return {{"exit_code", static_cast<int>(exit_code_for(compared))},
          {"verdict", verdict_json(verdict)},
          {"warnings", compared.warnings},
          {"dissents", dissents_json(compared.dissents)},
          {"series", all}};
}

std::string compare_csv(const comparison& compared) {
  std::string csv = csv_row({"gpu", "experiment", "case", "reading", "unit", "kind", "before", "after",
                             "driver_before", "driver_after", "user_mode_only_before", "user_mode_only_after",
                             "gpu_after", "detail", "direction"});
  for (const series_comparison& each : compared.compared) {
    for (const difference& found : each.differences) {
      const environment& before = found.before->environment;
      const environment& after = found.after->environment;
      csv += csv_row({before.gpu, found.experiment, found.case_id, found.reading,
                      found.reading.empty() ? "" : to_string(found.unit), to_string(found.kind),
                      csv_value(found.old_values, found.unit), csv_value(found.new_values, found.unit),
                      before.driver.text, after.driver.text, before.user_mode_only ? "true" : "false",
                      after.user_mode_only ? "true" : "false", after.gpu, found.detail,
                      to_string(found.direction)});
    }
  }
  for (const dissent& each : compared.dissents) {
    const environment& in = each.result->environment;
    const std::string user_mode_only = in.user_mode_only ? "true" : "false";
    csv += csv_row({in.gpu, each.result->experiment.name, each.case_id, each.reading, "", "dissent", "", "",
                    in.driver.text, in.driver.text, user_mode_only, user_mode_only, in.gpu,
                    fmt::format("{}: {}; its peers: {}", each.run, each.observed, each.peers),
                    to_string(direction::neutral)});
  }
  return csv;
}

void print_compare_junit(const comparison& compared) {
  print_junit([&](const junit_sink& suites) {
    for (const series_comparison& each : compared.compared) {
      junit_suite suite{series_label(*each.sides), {}, compared.warnings};
      std::map<std::string, std::size_t> unchanged = each.readings_compared;
      for (const difference& found : each.differences) {
        suite.cases.push_back(as_junit_case(found, compared.gate));
        if (!found.optional) unchanged.erase(found.experiment);
      }
      for (const auto& [name, count] : unchanged) {
        if (count > 0) suite.cases.push_back({name, "all readings"});
      }
      suites(suite);
    }
    if (compared.readings_among_peers > 0 || exit_code_for(compared.dissents) == exit_not_measured)
      add_dissents(suites, compared.dissents);
    if (compared.has_failures) {
      suites({"runs in the same environment",
              {{"all", "every case completed", junit_result::error, "see cumemlab check"}}});
    }
    if (readings_compared(compared) == 0)
      suites({"comparison",
              {{"all", "some reading was compared", junit_result::error, "nothing could be compared"}}});
    std::vector<std::string> lacking = describe_gaps(compared.gaps);
    lacking.insert(lacking.end(), compared.absent.begin(), compared.absent.end());
    add_gaps(suites, lacking, compared.gate.strict);
  });
}

}  // namespace cumemlab
