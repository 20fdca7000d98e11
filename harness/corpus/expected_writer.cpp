#include "corpus/expected_file.hpp"

#include <algorithm>

#include "corpus/result_file.hpp"
#include "support/file_io.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace fs = std::filesystem;
namespace {

json written(const stated_value& stated) {
  return stated.is_size ? json(to_string(stated)) : to_json(stated.value);
}

json written(const figure_terms& terms) {
  const figure_scope& scope = terms.scope;
  json entry{{"gpu", scope.gpu}};
  if (scope.cublas) entry["cublas"] = *scope.cublas;
  if (scope.runtime) entry["runtime"] = *scope.runtime;
  if (scope.mig) entry["mig"] = true;
  if (scope.mps) entry["mps"] = true;
  if (!scope.variables.empty()) entry["variables"] = scope.variables;
  if (scope.user_mode_only) entry["user_mode_only"] = *scope.user_mode_only;
  entry["drivers"] = to_string(terms.drivers);
  for (const recorded_driver& driver : terms.recorded_on) entry["recorded_on"].push_back(to_string(driver));
  if (terms.tolerance) entry["tolerance"] = written(*terms.tolerance);
  if (!terms.reason.empty()) entry["reason"] = terms.reason;
  if (terms.overrides_behaviour) entry["overrides_behaviour"] = true;
  return entry;
}

json written(const figure_table& table) {
  std::vector<std::pair<figure_terms, json>> groups;
  for (const auto& [id, readings] : table) {
    for (const auto& [name, figures] : readings) {
      for (const figure& each : figures) {
        auto group = std::ranges::find(groups, each.terms, &std::pair<figure_terms, json>::first);
        if (group == groups.end()) group = groups.emplace(group, each.terms, written(each.terms));
        group->second["values"][id][name] = written(each.value);
      }
    }
  }
  std::ranges::stable_sort(groups, {}, [](const auto& group) {
    return std::tie(group.first.scope.gpu, group.first.drivers.from);
  });
  json entries = json::array();
  for (auto& [terms, entry] : groups) entries.push_back(std::move(entry));
  return entries;
}

}  // namespace

std::optional<fs::path> save_figures(const fs::path& path, const figure_table& figures) {
  json document{{"format", expected_format}, {"experiment", path.stem().string()}};
  std::optional<fs::path> copy;
  if (fs::exists(path)) {
    const std::string text = read_text_file(path);
    document = json_node::parse(text, path).raw();
    if (has_comments(text)) {
      copy = path.string() + ".orig";
      for (int number = 2; fs::exists(*copy); ++number)
        copy = path.string() + ".orig" + std::to_string(number);
      write_file(*copy, text);
    }
  }
  document["figures"] = written(figures);
  write_file(path, to_text(document));
  return copy;
}

}  // namespace cumemlab
