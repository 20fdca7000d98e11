#include "compare/peers.hpp"

#include <algorithm>
#include <tuple>

#include "corpus/workload.hpp"

namespace cumemlab {
namespace {

std::unordered_map<const result*, std::vector<std::string>> name_runs(const std::vector<result>& results) {
  std::unordered_map<const result*, std::vector<std::string>> names;
  std::map<std::string, std::string> short_names;
  for (const result& each : results) {
    const std::string environment = environment_folder(each.environment);
    for (const origin& file : origins_of(each))
      short_names[names[&each].emplace_back(run_folder(file.path, environment))];
  }
  fs::path common = short_names.empty() ? "" : fs::path(short_names.begin()->first).parent_path();
  for (const auto& [folder, name] : short_names) {
    const fs::path above = fs::path(folder).parent_path();
    while (std::mismatch(common.begin(), common.end(), above.begin(), above.end()).first != common.end())
      common = common.parent_path();
  }
  for (auto& [folder, name] : short_names) name = fs::path(folder).lexically_relative(common);
  for (auto& [each, runs] : names) {
    for (std::string& run : runs) run = short_names.at(run);
  }
  return names;
}

std::size_t files_in(const std::vector<const result*>& results) {
  std::size_t files = 0;
  for (const result* each : results) files += 1 + each->duplicates.size();
  return files;
}

// The runs that gave each set of values.
using runs_by_values = std::map<std::vector<value>, std::vector<const result*>>;

void find_dissents(const runs_by_values& votes, const std::string& id, const std::string& reading, unit unit,
                   peer_review& into) {
  const auto size = [](const auto& vote) { return files_in(vote.second); };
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
    for (const result* each : runs) {
      for (const std::string& run : into.run_names.at(each))
        into.dissents.push_back({each, run, id, reading, to_string(values, unit), peers});
    }
  }
}

using results_by_run = std::map<std::string, std::vector<const result*>>;

// Runs may have been given different selections, so only what most of them completed is a dissent in the
// rest.
void find_missed_cases(const results_by_run& having, const std::map<std::string, std::string>& runs,
                       peer_review& into) {
  std::map<std::vector<const result*>, std::vector<std::string>> alike;
  for (const auto& [run, last] : runs)
    alike[having.contains(run) ? having.at(run) : std::vector<const result*>{}].push_back(run);
  const auto completed_in = [](const std::vector<const result*>& results) {
    std::set<std::string> ids;
    for (const result* each : results) {
      for (const experiment_case& one : each->experiment.cases) {
        if (status_of(one).first == run_status::completed && !one.opt_in) ids.insert(case_id(one));
      }
    }
    return ids;
  };
  std::map<std::string, std::size_t> completions;
  for (const auto& [results, names] : alike) {
    for (const std::string& id : completed_in(results)) completions[id] += names.size();
  }
  for (const auto& [results, names] : alike) {
    const std::set<std::string> completed = completed_in(results);
    std::vector<std::string> missed;
    for (const auto& [id, peers] : completions) {
      if (2 * peers > runs.size() && !completed.contains(id)) missed.push_back(id);
    }
    if (missed.empty()) continue;
    const experiment_case* first =
        results.empty() ? nullptr : find_case(results.back()->experiment, missed.front());
    const bool was_run = first != nullptr && !first->repetitions.empty();
    for (const std::string& run : names) {
      into.dissents.push_back(
          {(results.empty() ? having.begin()->second : results).back(), run,
           missed.size() == 1 ? missed.front() : counted(missed.size(), "case"), "",
           was_run ? to_string(status_of(*first).first) : "missing",
           fmt::format("completed in {} of {} runs", completions[missed.front()], runs.size())});
    }
  }
}

void find_missed(const std::vector<const result*>& environment, peer_review& into) {
  std::map<std::string, results_by_run> by_experiment;
  std::map<std::string, std::string> last_experiment;  // By run. A whole run takes them in order of name.
  std::set<std::string> accounted_for;                 // By their plans, or by a dissent.
  for (const result* each : environment) {
    for (const experiment_case& one : each->experiment.cases)
      into.has_failures = into.has_failures || status_of(one).first > run_status::skipped;
    const std::vector<origin> files = origins_of(*each);
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (is_of_framework(*each)) break;
      const std::string& run = into.run_names.at(each)[i];
      by_experiment[each->experiment.name][run].push_back(each);
      last_experiment[run] = std::max(last_experiment[run], each->experiment.name);
      if (into.planned.contains(files[i].path.substr(0, files[i].path.rfind('/')))) accounted_for.insert(run);
    }
  }
  for (const auto& [name, having] : by_experiment) find_missed_cases(having, last_experiment, into);
  for (const dissent& each : into.dissents) {
    if (each.observed == "missing") accounted_for.insert(each.run);
  }
  for (const auto& [name, having] : by_experiment) {
    // A run with no plan may have stopped early: half of its peers have this, or it has nothing that comes
    // later.
    for (const auto& [run, last] : last_experiment) {
      if (having.contains(run) || accounted_for.contains(run)) continue;
      if (2 * having.size() == last_experiment.size() || last < name)
        into.add_gap(fmt::format("{} has no result, though {} of {} runs have one", name, having.size(),
                                 last_experiment.size()),
                     {run});
    }
  }
}

// A real program varies, so the runs that are near the middle one vote with it.
runs_by_values with_near_ones_joined(const runs_by_values& votes, const std::string& reading) {
  std::vector<value> all;
  for (const auto& [values, runs] : votes) all.insert(all.end(), files_in(runs), median(values));
  const value middle = median(all);
  const auto centre = static_cast<std::int64_t>(number_or_zero(middle));
  runs_by_values joined;
  for (const auto& [values, runs] : votes) {
    const auto own = static_cast<std::int64_t>(number_or_zero(median(values)));
    std::vector<const result*>& voters =
        joined[{std::abs(own - centre) <= workload::usual_spread(reading, centre) ? middle : median(values)}];
    voters.insert(voters.end(), runs.begin(), runs.end());
  }
  return joined;
}

void review_group(const std::vector<const result*>& peers, peer_review& into) {
  into.has_peers = true;
  std::map<std::tuple<std::string, std::string, unit>, runs_by_values> by_reading;
  for (const result* peer : peers) {
    for (const experiment_case& each : peer->experiment.cases) {
      if (status_of(each).first != run_status::completed) continue;
      for (const samples& seen : samples_of(each)) {
        if (is_timing(seen.unit) || (peer->experiment.workload && !workload::decides(seen.name))) continue;
        std::vector<value> values = distinct(seen.values);
        std::ranges::sort(values);
        by_reading[{case_id(each), seen.name, seen.unit}][values].push_back(peer);
      }
    }
  }
  for (const auto& [key, votes] : by_reading) {
    const auto& [id, reading, kind] = key;
    const bool varies = peers.front()->experiment.workload && kind != unit::outcome;
    find_dissents(varies ? with_near_ones_joined(votes, reading) : votes, id, reading, kind, into);
  }
}

}  // namespace

fs::path run_folder(const fs::path& file, const std::string& environment_folder) {
  const fs::path folder = fs::absolute(file).lexically_normal().parent_path();
  return folder.string().ends_with("/" + environment_folder) ? folder.parent_path().parent_path() : folder;
}

peer_review review_peers(const std::vector<result>& results, const std::vector<fs::path>& searched) {
  peer_review review{name_runs(results)};
  find_gaps(results, searched, review);
  std::map<std::string, std::vector<const result*>> environments;
  for (const result& each : results) environments[environment_folder(each.environment)].push_back(&each);
  for (const auto& [folder, environment] : environments) {
    find_missed(environment, review);
    std::map<std::pair<std::string, int>, std::vector<const result*>> groups;
    for (const result* each : environment)
      groups[{each->experiment.name, each->experiment.revision}].push_back(each);
    for (const auto& [key, peers] : groups) {
      if (files_in(peers) > 1) review_group(peers, review);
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

}  // namespace cumemlab
