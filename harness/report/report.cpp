#include "report/report.hpp"

#include <algorithm>

#include "check/check_output.hpp"
#include "check/judge.hpp"
#include "compare/compare_output.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/result_file.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

json bundle_of(const installation& installed, const std::vector<judgement>& judgements,
               const peer_review& peers, const expectations_by_name& corpus,
               const std::vector<series>& sides) {
  json bundle{{"counts", counts_json(count_verdicts(judgements))},
              {"dissents", dissents_json(peers.dissents)},
              {"gaps", describe_gaps(peers.gaps)},
              {"warnings", unreachable_rules_in(judgements)},
              {"costs", json::array()}};
  for (const auto& [title, costs] : cost_tables(judgements, corpus, installed)) {
    bundle["costs"].push_back({{"title", title.text}, {"columns", costs.columns}, {"rows", costs.texts()}});
  }
  for (const auto& [judged, runs] : group_by_outcome(judgements, peers)) {
    const result& each = *judged->result;
    json& entry = bundle["results"].emplace_back(result_json(*judged));
    entry["runs"] = runs;
    entry["environment_id"] = environment_folder(each.environment);
    entry["driver_label"] = driver_label(each.environment);
    for (const fact& one : facts_of(each.environment)) entry["facts"][one.name] = one.text;
    entry["behaviour_overridden"] = std::ranges::any_of(judged->findings, &finding::overrides_behaviour);
    entry["cases"] = json::object();
    for (const experiment_case& one : each.experiment.cases) {
      entry["cases"][case_id(one)] = {{"control", one.control},
                                      {"parameters", one.parameters},
                                      {"repeat", repeat_command(each, case_id(one))}};
    }
    json& about = bundle["experiments"][each.experiment.name];
    json words = about.is_null() ? json::object() : about["words"];
    for (const finding& found : judged->findings)
      words[found.case_id][found.observed.name] =
          reading_words(each.experiment, found.case_id, found.observed.name);
    const expectations& expected = *judged->expectations;
    about = {{"title", each.experiment.title},
             {"explanation", expected.explanation},
             {"remedy", expected.remedy},
             {"symptoms", expected.symptoms},
             {"recognise", expected.recognise},
             {"plot", expected.plot.empty() ? json() : json::parse(expected.plot)},
             {"words", std::move(words)}};
  }
  const comparison compared = compare_judged(sides, judgements, peers, corpus);
  bundle["comparison"] = compare_json(compared, verdict_on(compared, corpus));
  return bundle;
}

}  // namespace

comparison compare_judged(const std::vector<series>& by_driver, const std::vector<judgement>& judgements,
                          const peer_review& peers, const expectations_by_name& corpus) {
  comparison compared = compare(by_driver, corpus);
  compared.add(peers);
  compared.has_failures = !is_conclusive(count_verdicts(judgements).worst());
  return compared;
}

void draw_report(const installation& installed, const std::vector<result>& results,
                 const std::vector<judgement>& judgements, const peer_review& peers,
                 const expectations_by_name& corpus, const fs::path& folder, bool with_page,
                 const std::vector<series>& sides) {
  const std::string python = find_python(installed);
  prepare_folder(folder);
  const temporary_folder scratch;
  const fs::path bundle = scratch.path() / "bundle.json";
  write_file(bundle,
             bundle_of(installed, judgements, peers, corpus, sides.empty() ? order_by_driver(results) : sides)
                 .dump(-1, ' ', false, json::error_handler_t::replace));
  const fs::path draft = scratch.path() / "report";
  prepare_folder(draft);
  std::vector<std::string> arguments{bundle, "--output", draft};
  if (!with_page) arguments.emplace_back("--figures-only");
  draw(installed, python, arguments);
  std::map<fs::path, fs::path> sources;
  for (const fs::path& file : fs::directory_iterator(draft)) sources[folder / file.filename()] = file;
  replace_together(sources);
}

command report_command(const installation& installed) {
  static std::vector<fs::path> paths;
  static fs::path expected_folder;
  static fs::path output;
  const auto run = [&installed] {
    const expectations_by_name expected = load_expectations(expected_folder);
    const std::vector<result> results = load_distinct_results(paths);
    peer_review peers = review_peers(results, paths);
    std::vector<series> sides = order_by_driver(results);
    const auto is_workload = [](const result& each) { return each.experiment.workload.has_value(); };
    // Under one driver, two runs of a workload are a library's upgrade, and not each other's peers.
    if (paths.size() == 2 && sides.size() == 1 && sides.front().size() == 1 &&
        std::ranges::any_of(results, is_workload)) {
      sides = pair_up(load_distinct_results({paths[0]}), load_distinct_results({paths[1]}));
      std::erase_if(peers.dissents, [&](const dissent& each) { return is_workload(*each.result); });
    }
    draw_report(installed, results, judge_all(results, expected, installed), peers,
                corpus_data(installed, expected), output, true, sides);
    tell(fmt::format("Report: {}", (output / "index.html").string()));
    return exit_unchanged;
  };
  return {"report",
          "Draw the plots and an HTML page",
          {results_option(paths), expected_option(expected_folder, installed),
           output_option(output, "Where to write", true)},
          run};
}

}  // namespace cumemlab
