#include <set>

#include "corpus/result_file.hpp"
#include "corpus/workload.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

// These names end up in paths, commands and generated source.
std::string read_name(const json_node& node, std::string_view also_allowed = "") {
  std::string name = node.text();
  if (name.empty() || name.size() > 200 || !has_only_name_characters(name, also_allowed)) {
    node.fail(fmt::format("\"{:.60}\" is not a name of up to 200 letters, digits and underscores", name));
  }
  return name;
}

repetition read_repetition(const json_node& node, const experiment& described) {
  node.allow_keys({"status", "reason", "meter", "seconds", "readings", "shared"});
  repetition run{node["status"].parsed(parse_enum<run_status>),
                 node.text_or_empty("reason"),
                 node.text_or_empty("meter"),
                 node["seconds"].number(),
                 {},
                 node.flag("shared")};
  std::set<std::string> seen;
  for (const json_node& item : node["readings"].items()) {
    const reading& taken = run.readings.emplace_back(read_reading(item, "name"));
    if (!seen.insert(taken.name).second) item.fail(fmt::format("the reading {} appears twice", taken.name));
    const reading_description* declared = find_named(described.readings, base_name(taken.name));
    if (declared == nullptr) {
      item.fail(fmt::format("unknown reading \"{}\"; {}", taken.name,
                            suggestion(base_name(taken.name), names_in(described.readings))));
    }
    if (declared->unit != taken.unit)
      item.fail(fmt::format("{} is in {}", taken.name, to_string(declared->unit)));
  }
  return run;
}

workload_facts read_workload(const json_node& root, const experiment& described) {
  const experiment usual = root["experiment"].parsed(workload::described);
  if (names_in(described.cases) != names_in(usual.cases))
    root["cases"].fail("a workload has the one case \"run\"");
  for (const reading_description& each : described.readings) {
    const reading_description* known = find_named(usual.readings, each.name);
    if (known != nullptr && known->unit != each.unit)
      root["readings"].fail(fmt::format("a workload's {} is in {}", each.name, to_string(known->unit)));
  }
  root["workload"].allow_keys({"sites"});
  workload_facts facts;
  for (const json_node& item : root["workload"].items_of("sites")) {
    item.allow_keys({"item", "library", "site", "bytes"});
    facts.sites.push_back(
        {item["item"].text(), item["library"].text(), item["site"].text(), item["bytes"].whole_number()});
  }
  if (facts.sites.size() > 4096) root["workload"].fail("it has more than 4,096 sites");
  return facts;
}

experiment read_experiment(const json_node& node, const std::string& name_key) {
  const bool is_workload = name_key == "experiment" && node.has("workload");
  experiment described{read_name(node[name_key], is_workload ? "-." : ""), node["title"].text(),
                       node.revision()};
  for (const json_node& item : node["parameters"].items()) {
    item.allow_keys({"name", "meaning", "choices", "minimum", "maximum"});
    auto& parameter = described.parameters.emplace_back(
        parameter_description{read_name(item["name"]), item["meaning"].text()});
    if (item.has("choices")) {
      parameter.choices = item["choices"].texts();
    } else {
      parameter.minimum = item["minimum"].whole_number();
      parameter.maximum = item["maximum"].whole_number();
    }
  }
  for (const json_node& item : node["readings"].items()) {
    item.allow_keys({"name", "unit", "meaning"});
    described.readings.push_back(
        {read_name(item["name"]), item["unit"].parsed(parse_enum<unit>), item["meaning"].text()});
  }
  for (const json_node& item : node["cases"].items()) {
    item.allow_keys({"name", "function", "control", "opt_in", "parameters", "variables", "overrides",
                     "repetitions", "process_group"});
    experiment_case each{read_name(item["name"]),
                         read_name(item["function"], ":"),
                         item.flag("control"),
                         item.flag("opt_in"),
                         item.settings_of("parameters"),
                         item.settings_of("variables"),
                         item.settings_of("overrides"),
                         {},
                         item.text_or_empty("process_group")};
    if (find_named(described.cases, each.name) != nullptr)
      item.fail(fmt::format("the case {} appears twice", each.name));
    if (name_key == "experiment") {
      for (const json_node& run : item["repetitions"].items())
        each.repetitions.push_back(read_repetition(run, described));
    }
    described.cases.push_back(std::move(each));
  }
  if (is_workload) described.workload = read_workload(node, described);
  return described;
}

environment read_environment(const json_node& node) {
  static const std::vector<std::string> keys = environment_keys();
  node.allow_keys(keys);
  environment facts = read_gpu_facts(node);
  facts.driver = node["driver"].parsed(parse_driver_version);
  facts.user_mode_only = node.flag("user_mode_only");
  facts.os = node["os"].text();
  facts.kernel = node["kernel"].text();
  facts.variables = node.settings_of("variables");
  facts.project_version = node["project_version"].text();
  facts.source_hash = node["source_hash"].text();
  facts.libraries = node.settings_of("libraries");
  return facts;
}

}  // namespace

experiment read_description(const json_node& node) {
  experiment described = read_experiment(node, "name");
  described.libraries = node.settings_of("libraries");
  described.lacks = node.text_or_empty("lacks");
  return described;
}

reading read_reading(const json_node& node, const std::string& name_key) {
  node.allow_keys({name_key, "unit", "value"});
  reading taken{read_name(node[name_key], "[]=,.-"), node["unit"].parsed(parse_enum<unit>)};
  const json_node number = node["value"];
  if (taken.unit == unit::outcome) {
    taken.value = number.text();
  } else if (is_timing(taken.unit)) {
    taken.value = number.number();
  } else if (taken.unit == unit::bytes && !as_number(number.scalar())) {
    taken.value = number.parsed(parse_exact_size);
  } else {
    taken.value = number.whole_number();
  }
  return taken;
}

environment read_gpu_facts(const json_node& node) {
  return {.gpu = std::string(trimmed(node["gpu"].text())),
          .compute_capability = node["compute_capability"].text(),
          .sm_count = node["sm_count"].whole_number(),
          .memory_bytes = node["memory_bytes"].whole_number(),
          .driver_api = node["driver_api"].text(),
          .kernel_module = node["kernel_module"].text(),
          .kernel_module_flavour = node["kernel_module_flavour"].text(),
          .runtime = node["runtime"].text(),
          .cublas = node["cublas"].text(),
          .nvcc = node["nvcc"].text(),
          .mig = node.flag("mig"),
          .mps = node.flag("mps"),
          .display = node.flag("display")};
}

result read_result(const json_node& root, const fs::path& path) {
  root.require_format(root.has("workload") ? workload_format : result_format);
  root.allow_keys(result_keys);
  return {path, root["recorded_at"].text(), read_environment(root["environment"]),
          read_experiment(root, "experiment")};
}

recorded_plan load_plan(const fs::path& folder) {
  if (!fs::exists(folder / plan_file)) return {};
  const json_node root = json_node::parse(read_text_file(folder / plan_file), folder / plan_file);
  root.require_format(1);
  root.allow_keys({"format", "gpu_mark", "planned", "skipped"});
  recorded_plan plan{root["gpu_mark"].text(), {}, root.settings_of("skipped")};
  for (const auto& [name, ids] : root["planned"].members()) plan.cases[name] = ids.texts();
  return plan;
}

}  // namespace cumemlab
