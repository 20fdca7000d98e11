#include <algorithm>
#include <tuple>

#include "check/judge.hpp"
#include "corpus/catalog.hpp"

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
      if (known.contains(name) || (known.empty() && !likely_meant(name, unjudged))) continue;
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

}  // namespace

std::vector<judgement> judge_all(const std::vector<result>& results, const expectations_by_name& expected,
                                 const installation& installed) {
  validate_all(results, expected, installed);
  std::vector<judgement> judgements;
  judgements.reserve(results.size());
  for (const result& each : results)
    judgements.push_back(judge(each, expectations_for(expected, each.experiment.name)));
  std::ranges::stable_sort(judgements, {}, [](const judgement& judged) {
    return std::tie(judged.result->environment.gpu, judged.result->environment.driver.parts);
  });
  return judgements;
}

}  // namespace cumemlab
