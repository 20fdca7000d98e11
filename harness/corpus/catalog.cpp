#include "corpus/catalog.hpp"

#include <unistd.h>

#include <algorithm>

#include "corpus/result_file.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

// In place of a program whose library was missing, the build leaves a file that names the library.
constexpr const char* note_of_absence = ".missing";

std::vector<fs::path> shipped_recordings(const installation& installed) {
  std::vector<fs::path> files;
  std::error_code no_folder;
  for (const auto& entry : fs::recursive_directory_iterator(installed.recordings(), no_folder)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  return files;
}

std::vector<experiment> as_recorded(const installation& installed, const std::string& name) {
  return transformed(recordings_of(installed, name), &result::experiment);
}

}  // namespace

std::vector<result> recordings_of(const installation& installed, const std::string& name) {
  std::vector<fs::path> files = shipped_recordings(installed);
  std::erase_if(files, [&](const fs::path& file) { return file.stem() != name; });
  std::ranges::sort(files);
  return load_results(files);
}

bool is_of_framework(const installation& installed, const std::string& name) {
  return fs::exists(installed.sources() / (name + ".py"));
}

std::vector<std::string> installed_experiments(const installation& installed) {
  std::vector<std::string> names;
  std::error_code no_folder;
  for (const auto& entry : fs::directory_iterator(installed.experiments(), no_folder)) {
    if (entry.is_regular_file() && access(entry.path().c_str(), X_OK) == 0)
      names.push_back(entry.path().filename());
    if (entry.path().extension() == note_of_absence) names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

std::set<std::string> known_experiments(const installation& installed) {
  const std::vector<std::string> programs = installed_experiments(installed);
  std::set<std::string> names(programs.begin(), programs.end());
  for (const fs::path& file : shipped_recordings(installed)) {
    // A result says so near its start if it is a workload's.
    if (!names.contains(file.stem()) && !top_level_keys(read_text_file(file, 512)).contains("workload"))
      names.insert(file.stem());
  }
  return names;
}

std::vector<std::string> listed_experiments(const installation& installed) {
  if (std::vector<std::string> programs = installed_experiments(installed); !programs.empty())
    return programs;
  const std::set<std::string> recorded = known_experiments(installed);
  return {recorded.begin(), recorded.end()};
}

std::vector<experiment> descriptions_of(const installation& installed, const std::string& name,
                                        int revision) {
  std::vector<experiment> all;
  try {
    all.push_back(describe_experiment(installed, name));
  } catch (const measurement_error&) {
    all = as_recorded(installed, name);
  }
  std::erase_if(all, [&](const experiment& each) { return each.revision != revision; });
  return all;
}

experiment describe_experiment(const installation& installed, const std::string& name) {
  if (const fs::path note = installed.experiments() / (name + note_of_absence); fs::exists(note)) {
    throw missing_library(
        fmt::format("{} needs {}, which the build did not find; install them and build again", name,
                    read_text_file(note)));
  }
  if (!fs::exists(installed.experiments() / name)) {
    const std::vector<experiment> all = as_recorded(installed, name);
    if (!all.empty())
      return *std::ranges::max_element(
          all, {}, [](const experiment& each) { return std::pair(each.revision, each.cases.size()); });
  }
  const process_outcome outcome =
      run_process({{installed.experiments() / name, "--describe"}, variables_for_programs(installed)});
  if (outcome.end == process_end::not_started) {
    if (is_of_framework(installed, name)) throw missing_library(name + " needs a python3 in PATH");
    constexpr std::string_view complaint = "error while loading shared libraries: ";
    if (const std::size_t place = outcome.errors.find(complaint); place != std::string::npos) {
      throw missing_library(fmt::format("{} needs {}; install it, or add its folder to LD_LIBRARY_PATH", name,
                                        split(outcome.errors.substr(place + complaint.size()), ':').front()));
    }
  }
  if (!outcome.succeeded())
    throw measurement_error(fmt::format("{} --describe {}", name, describe_end(outcome)));
  try {
    const json_node root = json_node::parse(outcome.output, name + " --describe");
    experiment described = read_description(root);
    if (described.name != name)
      root["name"].fail(fmt::format("\"{}\" is not the name of its file", described.name));
    return described;
  } catch (const input_error& error) {
    throw measurement_error(error.what());
  }
}

experiment describe_to_run(const installation& installed, const std::string& name) {
  experiment described = describe_experiment(installed, name);
  if (!described.lacks.empty()) throw missing_library(fmt::format("{} needs {}", name, described.lacks));
  return described;
}

}  // namespace cumemlab
