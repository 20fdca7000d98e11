#pragma once

#include "corpus/result.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {

// Only a workload needs the newer, so that an older cumemlab still reads the rest.
constexpr int result_format = 2;
constexpr int workload_format = 3;

inline const std::vector<std::string> result_keys{"format",      "experiment",  "revision",   "title",
                                                  "recorded_at", "environment", "parameters", "readings",
                                                  "cases",       "workload"};

result read_result(const json_node& root, const fs::path& path);

// Any mix of files and folders. A folder is searched to any depth, in order of path, passing over
// unrelated files; one with no results is an error. Throws input_error.
std::vector<result> load_results(const std::vector<fs::path>& paths);
// The same, but files that differ only in when they were made and how long they took are one result with
// duplicates.
std::vector<result> load_distinct_results(const std::vector<fs::path>& paths);
// As load_results for one folder, which may be empty or missing.
std::vector<result> results_in_folder(const fs::path& folder);
// Whether the folder itself holds a result, whole or damaged, that is none of these canonical paths.
bool holds_other_results(const fs::path& folder, const std::set<fs::path>& files);

// The parts that result files have in common with what the programs print.
experiment read_description(const json_node& node);
reading read_reading(const json_node& node, const std::string& name_key);
// The facts that come from CUDA and NVML.
environment read_gpu_facts(const json_node& node);

// Writes it to its own path.
void save_result(const result& result);

json to_json(const value& value);
json to_json(const std::vector<value>& values);
json to_json(const environment& environment);
std::vector<std::string> environment_keys();

// What the runs into one environment's folder set out to measure. It is saved before they start.
struct recorded_plan {
  std::string gpu_mark;  // Tells GPUs of one kind apart, and is too short to identify one.
  std::map<std::string, std::vector<std::string>> cases;  // Their ids, by experiment.
  settings skipped;  // Why an experiment that was asked for has no result, or only an earlier run's.
};

constexpr const char* plan_file = "run.plan";
// Empty if the folder has none. Throws input_error.
recorded_plan load_plan(const fs::path& folder);
void save_plan(const fs::path& folder, const recorded_plan& plan);

}  // namespace cumemlab
