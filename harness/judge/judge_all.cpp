#include "judge/judge_all.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "files/result_reader.hpp"
#include "judge/judge.hpp"
#include "judge/validation.hpp"
#include "runner/catalog.hpp"
#include "source/source_files.hpp"

namespace cumemlab {
namespace {

std::vector<std::string> known_experiments(const installation& installed) {
  std::vector<std::string> names = installed_experiments(installed);
  for (const auto& [name, file] : recorded_experiments(installed)) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

std::optional<result> shipped_recording(const installation& installed, const std::string& name) {
  const auto recorded = recorded_experiments(installed);
  if (!recorded.contains(name)) return std::nullopt;
  return load_results({recorded.at(name)}).front();
}

experiment present_description(const installation& installed, const std::string& name) try {
  return describe_experiment(installed, name);
} catch (const measurement_error&) {
  const std::optional<result> recorded = shipped_recording(installed, name);
  if (!recorded) throw;
  return recorded->experiment;
}

std::string present_hash(const installation& installed, const std::string& name) {
  if (std::string hash = source_hash(installed.sources(), name); !hash.empty()) return hash;
  const std::optional<result> recorded = shipped_recording(installed, name);
  return recorded ? recorded->environment.source_hash : "";
}

void validate_all(const std::vector<result>& results, const expectations_by_name& expected,
                  const installation& installed) {
  const std::vector<std::string> known = known_experiments(installed);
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
      const experiment current = present_description(installed, name);
      versions[name].push_back(&current);
      validate(file, versions[name]);
    }
  }
}

}  // namespace

std::vector<judgement> judge_all(const std::vector<result>& results, const expectations_by_name& expected,
                                 const installation& installed) {
  validate_all(results, expected, installed);
  std::map<std::string, std::string> hashes;
  std::vector<judgement> judgements;
  for (const result& each : results) {
    const std::string& name = each.experiment.name;
    if (!hashes.contains(name)) hashes[name] = present_hash(installed, name);
    judgements.push_back(judge(each, expectations_for(expected, name), hashes[name]));
  }
  std::ranges::stable_sort(judgements, {}, [](const judgement& judged) {
    return std::tie(judged.result->environment.gpu, judged.result->environment.driver.parts);
  });
  return judgements;
}

}  // namespace cumemlab
