#pragma once

#include "corpus/result.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {

constexpr int result_format = 2;

// Any mix of files and folders. A folder is searched to any depth, in order of path, passing over
// unrelated files; one with no results is an error. Throws input_error.
std::vector<result> load_results(const std::vector<fs::path>& paths);
// The same for one folder, which may be empty or missing.
std::vector<result> results_in_folder(const fs::path& folder);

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

}  // namespace cumemlab
