// What a run should hold and does not.

#include <algorithm>

#include "compare/peers.hpp"
#include "corpus/result_file.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

using results_by_folder = std::map<std::string, std::vector<const result*>>;

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

// Two arguments may lead to one folder by different paths.
std::string one_spelling(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

// Folders that play the same part in a fleet, as node0/gpu0 and node2/gpu1 do, have the same shape.
std::pair<std::ptrdiff_t, std::string> shape_of(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  return {std::ranges::count(path, '/'), name.substr(0, name.find_first_of("0123456789"))};
}

void check_plan(const std::string& folder, const std::string& name, const std::vector<const result*>& results,
                peer_review& into) {
  const recorded_plan plan = load_plan(folder);
  into.planned.insert(folder);
  for (const auto& [experiment, reason] : plan.skipped) into.add_gap(reason, {name});
  for (const auto& [experiment, ids] : plan.cases) {
    const auto found =
        std::ranges::find(results, experiment, [](const result* each) { return each->experiment.name; });
    if (found == results.end()) {
      into.add_gap(experiment + " was planned, and has no result", {name});
      continue;
    }
    for (const std::string& id : ids) {
      const experiment_case* each = find_case((*found)->experiment, id);
      if (each == nullptr || each->repetitions.empty())
        into.add_gap(fmt::format("{} {} was planned, and was not run", experiment, id), {name});
    }
  }
}

void search(const fs::path& root, results_by_folder& results, peer_review& into) {
  std::set<std::string> with_results;
  std::set<std::pair<std::ptrdiff_t, std::string>> shapes;
  const std::vector<std::string> paths = everything_under(root);
  const std::size_t root_length = (root / "").string().size();
  for (const std::string& path : paths) {
    const bool is_plan = path.ends_with(std::string("/") + plan_file);
    if (!is_plan && (path.ends_with(".json") || !results.contains(one_spelling(path)))) continue;
    for (std::string folder = is_plan ? parent_of(path) : path; folder.size() > root_length;
         folder = parent_of(folder)) {
      if (with_results.insert(folder).second) shapes.insert(shape_of(folder));
    }
  }
  std::string empty_run = "/";
  for (const std::string& path : paths) {
    std::error_code ignored;
    const std::string name = path.substr(root_length);
    const bool is_file = fs::is_regular_file(path, ignored);
    if (is_file && path.ends_with(std::string("/") + plan_file)) {
      const std::string folder = parent_of(path);
      check_plan(folder, folder.size() > root_length ? parent_of(name) : folder,
                 results[one_spelling(folder)], into);
    } else if (!is_file && lowercase(path).ends_with(".json") && !fs::exists(path, ignored)) {
      into.add_gap("this link leads to no result", {name});
    } else if (!is_file && !with_results.contains(path) && shapes.contains(shape_of(path)) &&
               !name.starts_with(empty_run)) {
      into.add_gap("this folder holds no result that can be read, unlike others of its kind", {name});
      empty_run = name + "/";
    }
  }
}

// Naming every result of a folder, as DIR/*.json does, is naming its run. Naming fewer is a choice.
void check_plans_beside(const std::vector<fs::path>& named, results_by_folder& results, peer_review& into) {
  std::set<fs::path> files;
  std::set<std::string> folders;
  for (const fs::path& path : named) {
    if (!fs::is_regular_file(path)) continue;
    files.insert(one_spelling(path));
    folders.insert(path.has_parent_path() ? path.parent_path().string() : ".");
  }
  std::set<std::string> checked;
  for (const std::string& folder : into.planned) checked.insert(one_spelling(folder));
  for (const std::string& folder : folders) {
    if (fs::is_regular_file(fs::path(folder) / plan_file) && checked.insert(one_spelling(folder)).second &&
        !holds_other_results(folder, files))
      check_plan(folder, folder, results[one_spelling(folder)], into);
  }
}

}  // namespace

void peer_review::add_gap(const std::string& cause, const std::vector<std::string>& runs, bool excused) {
  auto same = std::ranges::find(gaps, cause, &gap::cause);
  if (same == gaps.end()) same = gaps.insert(same, {cause, {}, excused});
  same->runs.insert(same->runs.end(), runs.begin(), runs.end());
}

void find_gaps(const std::vector<result>& results, const std::vector<fs::path>& searched, peer_review& into) {
  results_by_folder as_given;
  for (const result& each : results) {
    for (const origin& file : origins_of(each))
      as_given[fs::absolute(file.path).parent_path()].push_back(&each);
    for (const experiment_case& one : each.experiment.cases) {
      const auto [status, reason] = status_of(one);
      if (status != run_status::skipped || one.repetitions.empty()) continue;
      // Results keep only the words. These are the probe library's, for too little free memory.
      const bool lacked_memory = reason.starts_with("needs ") || reason.find(" free") != std::string::npos;
      into.add_gap(fmt::format("{} {} was skipped: {}", each.experiment.name, case_id(one),
                               lacked_memory ? "too little device memory was free" : reason),
                   into.run_names.at(&each), !lacked_memory);
    }
  }
  results_by_folder by_folder;
  for (const auto& [folder, held] : as_given)
    std::ranges::copy(held, std::back_inserter(by_folder[one_spelling(folder)]));
  for (const fs::path& root : searched) search(root, by_folder, into);
  check_plans_beside(searched, by_folder, into);
}

std::vector<std::string> describe_gaps(const std::vector<gap>& gaps) {
  std::vector<std::string> lines;
  for (const gap& each : gaps) {
    if (each.excused) continue;
    const std::set<std::string> runs(each.runs.begin(), each.runs.end());
    lines.push_back(some_of({runs.begin(), runs.end()}) + ": " + each.cause);
  }
  return lines;
}

}  // namespace cumemlab
