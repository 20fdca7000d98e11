#include "check/judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "check/validation.hpp"
#include "corpus/catalog.hpp"
#include "corpus/result_file.hpp"
#include "corpus/source_files.hpp"

namespace cumemlab {
namespace {

using files_by_name = std::map<std::string, std::filesystem::path>;

std::vector<std::string> known_experiments(const installation& installed, const files_by_name& recorded) {
  std::vector<std::string> names = installed_experiments(installed);
  for (const auto& [name, file] : recorded) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

experiment present_description(const installation& installed, const files_by_name& recorded,
                               const std::string& name) try {
  return describe_experiment(installed, name);
} catch (const measurement_error&) {
  if (!recorded.contains(name)) throw;
  return load_results({recorded.at(name)}).front().experiment;
}

std::string present_hash(const installation& installed, const files_by_name& recorded,
                         const std::string& name) {
  if (std::string hash = source_hash(installed.sources(), name); !hash.empty()) return hash;
  return recorded.contains(name) ? load_results({recorded.at(name)}).front().environment.source_hash : "";
}

void validate_all(const std::vector<result>& results, const expectations_by_name& expected,
                  const installation& installed, const files_by_name& recorded) {
  const std::vector<std::string> known = known_experiments(installed, recorded);
  std::map<std::string, std::vector<const experiment*>> versions;
  for (const result& each : results) versions[each.experiment.name].push_back(&each.experiment);

  std::vector<std::string> unjudged;
  for (const auto& [name, all] : versions) {
    if (!expected.contains(name)) unjudged.push_back(name);
  }

  for (const auto& [name, file] : expected) {
    const bool is_known = std::ranges::find(known, name) != known.end();
    if (!versions.contains(name)) {
      // With neither programs nor recordings no name is known, but one can still be nearly a result's.
      if (is_known || (known.empty() && !likely_meant(name, unjudged))) continue;
      throw input_error(fmt::format("{}: experiment: unknown experiment \"{}\"; {}", file.path.string(), name,
                                    suggestion(name, known.empty() ? unjudged : known)));
    }
    try {
      validate(file, versions[name]);
    } catch (const input_error&) {
      // A name that these results lack is no misspelling if the experiment has it today.
      if (!is_known) throw;
      const experiment current = present_description(installed, recorded, name);
      versions[name].push_back(&current);
      validate(file, versions[name]);
    }
  }
}

}  // namespace

std::vector<judgement> judge_all(const std::vector<result>& results, const expectations_by_name& expected,
                                 const installation& installed) {
  const files_by_name recorded = recorded_experiments(installed);
  validate_all(results, expected, installed, recorded);
  std::map<std::string, std::string> hashes;
  std::vector<judgement> judgements;
  for (const result& each : results) {
    const std::string& name = each.experiment.name;
    if (!hashes.contains(name)) hashes[name] = present_hash(installed, recorded, name);
    judgements.push_back(judge(each, expectations_for(expected, name), hashes[name]));
  }
  std::ranges::stable_sort(judgements, {}, [](const judgement& judged) {
    return std::tie(judged.result->environment.gpu, judged.result->environment.driver.parts);
  });
  return judgements;
}

}  // namespace cumemlab
