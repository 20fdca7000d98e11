// What things cost on a GPU, for someone who has no expectations of it.

#include <algorithm>

#include "check/check_output.hpp"
#include "corpus/result_file.hpp"

namespace cumemlab {
namespace {

constexpr std::size_t most_environments = 6;

std::string cost_in(const result& each, const key_reading& wanted) {
  const samples found = completed_samples(each.experiment, wanted.case_name, wanted.reading);
  return found.values.empty() || found.unit != unit::bytes
             ? ""
             : rounded_size(std::get<std::int64_t>(median(found.values)));
}

// Empty if the case was not asked for.
std::string cost_in(const judgement& judged, const key_reading& wanted) {
  for (const finding& found : judged.findings) {
    if (found.case_id != wanted.case_name || (!found.whole_case && found.observed.name != wanted.reading))
      continue;
    return is_conclusive(found.verdict) ? cost_in(*judged.result, wanted) : to_string(found.verdict);
  }
  return "";
}

// The same GPU, else the nearest in compute capability and then in memory; and on it the nearest driver.
void sort_by_nearness(std::vector<result>& recordings, const environment& here) {
  std::ranges::stable_sort(recordings, {}, [&](const result& each) {
    const environment& there = each.environment;
    return std::tuple{there.gpu != here.gpu,
                      std::abs(std::strtod(there.compute_capability.c_str(), nullptr) -
                               std::strtod(here.compute_capability.c_str(), nullptr)),
                      std::abs(there.memory_bytes - here.memory_bytes) >> 30U,
                      std::abs(there.driver.parts[0] - here.driver.parts[0])};
  });
}

table costs_on(const std::vector<const judgement*>& judgements, const expectations_by_name& corpus,
               const std::vector<result>& recordings) {
  table costs{{""}};
  std::vector<std::string> folders;
  for (const judgement* judged : judgements) {
    const std::string folder = environment_folder(judged->result->environment);
    if (std::ranges::count(folders, folder) > 0 || folders.size() == most_environments) continue;
    folders.push_back(folder);
    costs.columns.push_back("driver " + judged->result->environment.driver.text);
  }
  std::string reference;
  for (const auto& entry : corpus) {
    const expectations& about = entry.second;
    const auto is_of_it = [&](const result& each) {
      return each.experiment.name == about.experiment && each.experiment.revision == about.revision;
    };
    for (const key_reading& wanted : about.costs) {
      std::vector<cell> row(folders.size() + 2, {"", tone::plain});
      for (const judgement* judged : judgements) {
        if (!is_of_it(*judged->result)) continue;
        const auto column = static_cast<std::size_t>(
            std::ranges::find(folders, environment_folder(judged->result->environment)) - folders.begin());
        if (column < folders.size() && row[column + 1].text.empty())
          row[column + 1].text = cost_in(*judged, wanted);
      }
      if (std::ranges::all_of(row, &std::string::empty, &cell::text)) continue;
      row.front().text = wanted.of;
      const auto nearest = std::ranges::find_if(
          recordings, [&](const result& each) { return is_of_it(each) && !cost_in(each, wanted).empty(); });
      if (nearest != recordings.end()) {
        const std::string label = environment_label(nearest->environment);
        if (reference.empty()) reference = label;
        row.back() = {cost_in(*nearest, wanted) + (label == reference ? "" : " on " + label), tone::faint};
      }
      costs.rows.push_back(row);
    }
  }
  costs.columns.push_back(reference.empty() ? "" : "recorded on " + reference);
  return costs;
}

}  // namespace

std::vector<std::pair<heading, table>> cost_tables(const std::vector<judgement>& judgements,
                                                   const expectations_by_name& corpus,
                                                   const installation& installed) {
  std::map<std::string, std::vector<const judgement*>> by_gpu;
  for (const judgement& judged : judgements) {
    if (!expectations_for(corpus, judged.result->experiment.name).costs.empty())
      by_gpu[judged.result->environment.gpu].push_back(&judged);
  }
  std::vector<result> recordings =
      by_gpu.empty() ? std::vector<result>{} : results_in_folder(installed.recordings());
  std::vector<std::pair<heading, table>> tables;
  for (const auto& [gpu, own] : by_gpu) {
    sort_by_nearness(recordings, own.front()->result->environment);
    table costs = costs_on(own, corpus, recordings);
    if (!costs.rows.empty()) tables.emplace_back(heading{2, "What things cost on " + gpu}, std::move(costs));
  }
  return tables;
}

}  // namespace cumemlab
