#include <algorithm>

#include "check/judge.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/result_file.hpp"
#include "fixtures.hpp"

namespace cumemlab {

result recording(const std::string& experiment, int branch) {
  for (const fs::path& folder : fs::directory_iterator(released / "results/h100-80gb-hbm3")) {
    if (folder.filename().string().starts_with(std::to_string(branch)))
      return load_results({folder / (experiment + ".json")}).at(0);
  }
  throw std::runtime_error("no such recording: " + experiment);
}

result relabelled(result original, const std::string& driver) {
  original.environment.driver = parse_driver_version(driver);
  return original;
}

experiment_case& case_in(result& whole, const std::string& name) {
  auto& cases = whole.experiment.cases;
  return cases.at(std::ranges::find(cases, name, &experiment_case::name) - cases.begin());
}

void alter(result& whole, const std::string& case_name, const std::string& reading, const value& to) {
  for (repetition& run : case_in(whole, case_name).repetitions) {
    run.readings.at(std::ranges::find(run.readings, reading, &reading::name) - run.readings.begin()).value =
        to;
  }
}

const finding& finding_for(const judgement& judged, const std::string& case_name,
                           const std::string& reading) {
  for (const finding& each : judged.findings) {
    if (each.case_id == case_name && each.observed.name == reading) return each;
  }
  throw std::runtime_error("no finding for " + case_name + " " + reading);
}

judgement judge_released(const result& whole) {
  static const expectations_by_name all = load_expectations(released / "expected");
  return judge(whole, all.at(whole.experiment.name));
}

expectations expectations_from(const std::string& members) {
  const temporary_folder folder;
  write_file(folder.path() / "context_growth.json",
             R"({"format": 1, "experiment": "context_growth", )" + members + "}");
  return load_expectations(folder.path()).at("context_growth");
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const std::size_t place = text.find(from);
  if (place == std::string::npos) throw std::runtime_error("the text has no " + from);
  return text.replace(place, from.size(), to);
}

std::string complaint_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const input_error& error) {
    return error.what();
  }
  return "(no complaint)";
}

command_test::command_test() {
  for (const char* name : {"CUMEMLAB_REQUIRE_GPU", "CUMEMLAB_DRIVER", "CUDA_VISIBLE_DEVICES"})
    variables.erase(name);
  variables["CUMEMLAB_PREFIX"] = RELEASED_PREFIX;
}

process_outcome command_test::cumemlab(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), CUMEMLAB_PROGRAM);
  return run_process({arguments, variables, std::chrono::minutes(4), scratch.path()});
}

void command_test::save(result whole, const std::string& name) const {
  whole.path = at(name);
  save_result(whole);
}

}  // namespace cumemlab
