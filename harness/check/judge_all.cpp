#include <algorithm>
#include <tuple>

#include "check/judge.hpp"
#include "corpus/catalog.hpp"
#include "corpus/result_file.hpp"

namespace cumemlab {
namespace {

void validate_all(const std::vector<result>& results, const expectations_by_name& expected,
                  const installation& installed) {
  const std::set<std::string> known = known_experiments(installed);
  std::map<std::string, std::vector<const experiment*>> versions;
  for (const result& each : results) versions[each.experiment.name].push_back(&each.experiment);

  std::vector<std::string> unjudged;
  for (const auto& [name, all] : versions) {
    if (!expected.contains(name)) unjudged.push_back(name);
  }

  for (const auto& [name, file] : expected) {
    if (!versions.contains(name)) {
      // With neither programs nor recordings no name is known, but one can still be nearly a result's.
      if (file.is_workload || known.contains(name) || (known.empty() && !likely_meant(name, unjudged)))
        continue;
      throw input_error(
          fmt::format("{}: experiment: unknown experiment \"{}\"; {}", file.path.string(), name,
                      suggestion(name, known.empty() ? unjudged : std::vector(known.begin(), known.end()))));
    }
    std::vector<const experiment*>& all = versions[name];
    std::erase_if(all,
                  [revision = file.revision](const experiment* each) { return each->revision != revision; });
    try {
      if (!all.empty()) validate(file, all);
    } catch (const input_error&) {
      // A name that these results lack is no misspelling if the experiment has it today.
      const std::vector<experiment> present = descriptions_of(installed, name, file.revision);
      for (const experiment& each : present) all.push_back(&each);
      validate(file, all);
    }
  }
}

// Why a behaviour that nobody has promised may never have held on this hardware; empty if it has been seen
// there.
std::string unseen_because(const judgement& judged, const std::vector<result>& recordings) {
  const environment& here = judged.result->environment;
  std::set<driver_version> drivers;
  std::set<std::string> architectures;
  for (const result& each : recordings) {
    if (each.experiment.name != judged.result->experiment.name) continue;
    drivers.insert(each.environment.driver);
    architectures.insert(each.environment.compute_capability);
  }
  for (const auto& [id, name, each] : figures_in(judged.expectations->figures)) {
    if (each.terms.scope.gpu == here.gpu) architectures.insert(here.compute_capability);
    for (const recorded_driver& recorded : each.terms.recorded_on) drivers.insert(recorded.version);
  }
  if (!architectures.empty() && !architectures.contains(here.compute_capability))
    return "on compute capability " + here.compute_capability;
  return !drivers.empty() && here.driver < *drivers.begin()
             ? "with a driver older than " + drivers.begin()->text
             : "";
}

void add_caveats(std::vector<judgement>& judgements, const installation& installed) {
  std::optional<std::vector<result>> recordings;
  for (judgement& judged : judgements) {
    for (finding& found : judged.findings) {
      if (judged.result->experiment.workload || found.verdict != verdict::changed || !found.about_behaviour ||
          found.documented || found.overrides_behaviour)
        continue;
      if (!recordings) recordings = results_in_folder(installed.recordings());
      const std::string unseen = unseen_because(judged, *recordings);
      if (unseen.empty()) continue;
      found.caveat = fmt::format(
          "This may be this hardware's way and no regression: it is undocumented, and was never seen {}.",
          unseen);
      const fs::path folder = judged.expectations->path.parent_path();
      found.accept_command = fmt::format(
          "cumemlab accept {} --allow-behaviour-change{}", shell_word(judged.result->path.string()),
          folder == installed.expected() ? "" : " --expected " + shell_word(folder.string()));
    }
  }
}

}  // namespace

std::vector<judgement> judge_all(const std::vector<result>& results, const expectations_by_name& expected,
                                 const installation& installed) {
  validate_all(results, expected, installed);
  std::vector<judgement> judgements;
  judgements.reserve(results.size());
  std::map<std::string, std::vector<const result*>> at_revision;
  for (const result& each : results) {
    judgements.push_back(judge(each, expectations_for(expected, each.experiment.name)));
    if (!judgements.back().other_revision) at_revision[each.experiment.name].push_back(&each);
  }
  for (judgement& judged : judgements) {
    if (const auto first = at_revision.extract(judged.result->experiment.name))
      judged.unreachable_rules = unreachable_rules(*judged.expectations, first.mapped());
  }
  add_caveats(judgements, installed);
  std::ranges::stable_sort(judgements, {}, [](const judgement& judged) {
    return std::tie(judged.result->environment.gpu, judged.result->environment.driver.parts);
  });
  return judgements;
}

}  // namespace cumemlab
