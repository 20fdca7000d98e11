#include "corpus/result_file.hpp"
#include "support/file_io.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

json reading_json(const reading& taken) {
  return {{"name", taken.name}, {"value", to_json(taken.value)}, {"unit", to_string(taken.unit)}};
}

json description_json(const reading_description& reading) {
  return {{"name", reading.name}, {"unit", to_string(reading.unit)}, {"meaning", reading.meaning}};
}

json parameter_json(const parameter_description& parameter) {
  json object{{"name", parameter.name}, {"meaning", parameter.meaning}};
  if (parameter.choices.empty()) {
    object["minimum"] = parameter.minimum;
    object["maximum"] = parameter.maximum;
  } else {
    object["choices"] = parameter.choices;
  }
  return object;
}

json site_json(const workload_site& each) {
  return {{"item", each.item}, {"library", each.library}, {"site", each.site}, {"bytes", each.bytes}};
}

json repetition_json(const repetition& run) {
  json object{{"status", to_string(run.status)}};
  if (!run.reason.empty()) object["reason"] = run.reason;
  if (!run.meter.empty()) object["meter"] = run.meter;
  object["seconds"] = run.seconds;
  if (run.shared) object["shared"] = true;
  object["readings"] = transformed(run.readings, reading_json);
  return object;
}

json case_json(const experiment_case& each) {
  json object{{"name", each.name}, {"function", each.function}};
  if (each.control) object["control"] = true;
  if (each.opt_in) object["opt_in"] = true;
  object["parameters"] = each.parameters;
  if (!each.variables.empty()) object["variables"] = each.variables;
  if (!each.overrides.empty()) object["overrides"] = each.overrides;
  object["repetitions"] = transformed(each.repetitions, repetition_json);
  return object;
}

}  // namespace

json to_json(const value& value) {
  return std::visit([](const auto& held) { return json(held); }, value);
}

json to_json(const std::vector<value>& values) {
  return transformed(values, [](const value& each) { return to_json(each); });
}

json to_json(const environment& environment) {
  json object{{"gpu", environment.gpu},
              {"compute_capability", environment.compute_capability},
              {"sm_count", environment.sm_count},
              {"memory_bytes", environment.memory_bytes},
              {"driver", environment.driver.text},
              {"user_mode_only", environment.user_mode_only},
              {"driver_api", environment.driver_api},
              {"kernel_module", environment.kernel_module},
              {"kernel_module_flavour", environment.kernel_module_flavour},
              {"runtime", environment.runtime},
              {"cublas", environment.cublas},
              {"nvcc", environment.nvcc},
              {"os", environment.os},
              {"kernel", environment.kernel},
              {"mig", environment.mig},
              {"mps", environment.mps},
              {"display", environment.display},
              {"variables", environment.variables},
              {"project_version", environment.project_version},
              {"source_hash", environment.source_hash}};
  if (!environment.libraries.empty()) object["libraries"] = environment.libraries;
  return object;
}

std::vector<std::string> environment_keys() {
  const json blank = to_json(environment{});
  std::vector<std::string> keys{"libraries"};
  for (const auto& member : blank.items()) keys.push_back(member.key());
  return keys;
}

void save_result(const result& result) {
  const experiment& measured = result.experiment;
  json document{{"format", measured.workload ? workload_format : result_format},
                {"experiment", measured.name}};
  if (measured.workload) document["workload"] = {{"sites", transformed(measured.workload->sites, site_json)}};
  document.update({{"revision", measured.revision},
                   {"title", measured.title},
                   {"recorded_at", result.recorded_at},
                   {"environment", to_json(result.environment)},
                   {"parameters", transformed(measured.parameters, parameter_json)},
                   {"readings", transformed(measured.readings, description_json)},
                   {"cases", transformed(measured.cases, case_json)}});
  write_file(result.path, to_text(document));
}

void save_plan(const fs::path& folder, const recorded_plan& plan) {
  const json document{
      {"format", 1}, {"gpu_mark", plan.gpu_mark}, {"planned", plan.cases}, {"skipped", plan.skipped}};
  write_file(folder / plan_file, to_text(document));
}

}  // namespace cumemlab
