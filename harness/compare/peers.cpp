#include "compare/peers.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace cumemlab {
namespace {

fs::path run_folder(const result& each) {
  const fs::path folder = fs::absolute(each.path).lexically_normal().parent_path();
  const bool as_written = folder.string().ends_with("/" + environment_folder(each.environment));
  return as_written ? folder.parent_path().parent_path() : folder;
}

std::unordered_map<const result*, std::string> name_runs(const std::vector<result>& results) {
  std::vector<fs::path> folders;
  folders.reserve(results.size());
  for (const result& each : results) folders.push_back(run_folder(each));
  fs::path common = folders.empty() ? "" : folders.front().parent_path();
  for (const fs::path& folder : folders) {
    const fs::path above = folder.parent_path();
    while (std::mismatch(common.begin(), common.end(), above.begin(), above.end()).first != common.end())
      common = common.parent_path();
  }
  std::unordered_map<const result*, std::string> names;
  for (std::size_t i = 0; i < results.size(); ++i) names[&results[i]] = folders[i].lexically_relative(common);
  return names;
}

// The runs that gave each set of values.
using ballot = std::map<std::vector<value>, std::vector<const result*>>;

void count(const ballot& votes, const std::string& id, const std::string& reading, unit unit,
           peer_review& into) {
  const auto size = [](const auto& vote) { return vote.second.size(); };
  std::size_t total = 0;
  for (const auto& vote : votes) total += size(vote);
  if (total > 1) ++into.readings_compared;
  const auto most = std::ranges::max_element(votes, {}, size);
  const bool tied = std::ranges::count(votes, size(*most), size) > 1;
  for (const auto& [values, runs] : votes) {
    if (!tied && &values == &most->first) continue;
    const std::string peers =
        tied ? fmt::format("no majority in {} runs", total)
             : fmt::format("{} in {} of {} runs", to_string(most->first, unit), size(*most), total);
    for (const result* each : runs)
      into.dissents.push_back({each, into.run_names.at(each), id, reading, to_string(values, unit), peers});
  }
}

// Runs may have been given different selections, so only what most of them completed is missed in the rest.
void find_gaps(const std::vector<const result*>& environment, peer_review& into) {
  std::map<std::string, std::map<std::string, const result*>> by_run;
  std::map<std::string, std::pair<const result*, std::map<std::string, std::set<std::string>>>> completed_by;
  for (const result* each : environment) {
    const std::string& run = into.run_names.at(each);
    by_run[run][each->experiment.name] = each;
    auto& [example, cases] = completed_by[each->experiment.name];
    example = each;
    for (const experiment_case& one : each->experiment.cases) {
      const run_status status = status_of(one).first;
      into.has_failures = into.has_failures || status > run_status::skipped;
      if (status == run_status::completed && !one.opt_in) cases[case_id(one)].insert(run);
    }
  }
  for (const auto& [name, completed] : completed_by) {
    for (const auto& [run, results] : by_run) {
      std::vector<std::string> missed;
      std::size_t peers = 0;
      for (const auto& [id, runs] : completed.second) {
        if (2 * runs.size() <= by_run.size() || runs.contains(run)) continue;
        if (missed.empty()) peers = runs.size();
        missed.push_back(id);
      }
      if (missed.empty()) continue;
      const result* own = results.contains(name) ? results.at(name) : nullptr;
      const experiment_case* first = own != nullptr ? find_case(own->experiment, missed.front()) : nullptr;
      const bool was_run = first != nullptr && !first->repetitions.empty();
      into.dissents.push_back({own != nullptr ? own : completed.first, run,
                               missed.size() == 1 ? missed.front() : counted(missed.size(), "case"), "",
                               was_run ? to_string(status_of(*first).first) : "missing",
                               fmt::format("completed in {} of {} runs", peers, by_run.size())});
    }
  }
}

void review_group(const std::vector<const result*>& peers, peer_review& into) {
  into.has_peers = true;
  std::map<std::tuple<std::string, std::string, unit>, ballot> ballots;
  for (const result* peer : peers) {
    for (const experiment_case& each : peer->experiment.cases) {
      if (status_of(each).first != run_status::completed) continue;
      for (const samples& seen : samples_of(each)) {
        if (is_timing(seen.unit)) continue;
        std::vector<value> values = distinct(seen.values);
        std::ranges::sort(values);
        ballots[{case_id(each), seen.name, seen.unit}][values].push_back(peer);
      }
    }
  }
  for (const auto& [key, votes] : ballots)
    count(votes, std::get<0>(key), std::get<1>(key), std::get<2>(key), into);
}

}  // namespace

peer_review review_peers(const std::vector<result>& results) {
  peer_review review{name_runs(results)};
  std::map<std::string, std::vector<const result*>> environments;
  for (const result& each : results) environments[environment_folder(each.environment)].push_back(&each);
  for (const auto& [folder, environment] : environments) {
    find_gaps(environment, review);
    std::map<std::pair<std::string, int>, std::vector<const result*>> groups;
    for (const result* each : environment)
      groups[{each->experiment.name, each->experiment.revision}].push_back(each);
    for (const auto& [key, peers] : groups) {
      if (peers.size() > 1) review_group(peers, review);
    }
  }
  std::ranges::stable_sort(review.dissents, {}, &dissent::run);
  return review;
}

exit_code exit_code_for(const std::vector<dissent>& dissents) {
  if (std::ranges::any_of(dissents, [](const dissent& each) { return each.reading.empty(); }))
    return exit_not_measured;
  return dissents.empty() ? exit_unchanged : exit_changed;
}

std::string some_of(const std::vector<std::string>& runs) {
  constexpr std::size_t most = 8;
  if (runs.size() <= most) return joined(runs);
  return fmt::format("{} and {} more", joined({runs.begin(), runs.begin() + most}), runs.size() - most);
}

}  // namespace cumemlab
