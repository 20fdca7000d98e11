#include <algorithm>

#include "corpus/expected_file.hpp"
#include "corpus/result.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {
namespace {

const std::vector<std::string> libraries_of_figures{"cublas",  "cufft",   "cusolver", "nccl",
                                                    "runtime", "pytorch", "jax"};

using sources_by_name = std::map<std::string, source>;

stated_value read_value(const json_node& node) {
  const value written = node.scalar();
  if (as_number(written)) return {written};
  const std::string text = lowercase(trimmed(node.text()));
  if (text.find_first_of("0123456789+-.") != 0) return {text};
  return {node.parsed(parse_exact_size), text.find_first_of("bi") != std::string::npos};
}

std::optional<stated_value> read_bound(const json_node& parent, const std::string& key) {
  const std::optional<json_node> node = parent.find(key);
  if (!node) return std::nullopt;
  stated_value bound = read_value(*node);
  if (!as_number(bound.value)) node->fail("expected a number or a size");
  return bound;
}

driver_range read_drivers(const json_node& parent) {
  return parent.has("drivers") ? parent["drivers"].parsed(parse_driver_range) : driver_range{};
}

condition read_condition(const json_node& node, std::vector<std::string> other_keys) {
  other_keys.insert(other_keys.end(), {"case", "reading", "equals", "at_least", "at_most"});
  node.allow_keys(other_keys);
  condition read{node.place(), node["case"].texts(),         node["reading"].texts(),
                 std::nullopt, read_bound(node, "at_least"), read_bound(node, "at_most")};
  if (node.has("equals")) read.equals = read_value(node["equals"]);
  if (read.cases.empty() || read.readings.empty())
    node.fail("an empty list of cases or readings checks nothing");
  if (read.equals.has_value() == (read.at_least || read.at_most)) {
    node.fail(R"(give either "equals", or one or both of "at_least" and "at_most")");
  }
  if (read.at_least && !read.holds_for(read.at_least->value)) node.fail(R"("at_least" is above "at_most")");
  return read;
}

source read_source(const json_node& node) {
  node.allow_keys({"kind", "title", "url"});
  source read{node["kind"].parsed(parse_enum<source_kind>), node["title"].text(), node.text_or_empty("url")};
  if (!read.url.empty() && !read.url.starts_with("https://") && !read.url.starts_with("http://")) {
    node["url"].fail("a link starts with https:// or http://");
  }
  return read;
}

source cited_source(const json_node& parent, const sources_by_name& sources) {
  const std::string name = parent["source"].text();
  if (!sources.contains(name))
    parent["source"].fail(fmt::format(R"("{}" is not among this file's "sources")", name));
  return sources.at(name);
}

claim read_claim(const json_node& node, const sources_by_name& sources) {
  node.allow_keys(
      {"name", "says", "source", "tests", "if_contradicted", "standing", "control", "workaround"});
  claim read{node["name"].text(),
             node["says"].text(),
             cited_source(node, sources),
             {},
             node.text_or_empty("if_contradicted"),
             node.text_or_empty("standing"),
             node.text_or_empty("control")};
  for (const json_node& test : node["tests"].items()) read.tests.push_back(read_condition(test, {}));
  if (const auto remedy = node.find("workaround")) {
    remedy->allow_keys({"says", "case"});
    read.workaround = workaround{(*remedy)["says"].text(), (*remedy)["case"].text()};
  }
  return read;
}

reported_value read_reported(const json_node& node, const sources_by_name& sources) {
  node.allow_keys({"case", "reading", "value", "source", "gpu", "driver", "note"});
  return {node["case"].text(),         node["reading"].text(),    read_value(node["value"]),
          cited_source(node, sources), node.text_or_empty("gpu"), node.text_or_empty("driver"),
          node.text_or_empty("note")};
}

ranking read_ranking(const json_node& node) {
  node.allow_keys({"case", "reading", "best_first", "reason"});
  ranking read{node["reading"].texts()};
  if (node.has("case")) read.cases = node["case"].texts();
  for (const json_node& item : node["best_first"].items()) {
    read.best_first.emplace_back();
    for (const std::string& text : item.texts()) {
      const std::string word = lowercase(trimmed(text));
      if (read.rank_of(word)) item.fail(fmt::format("\"{}\" has a rank already", word));
      read.best_first.back().push_back(word);
    }
  }
  if (read.cases.empty() || read.readings.empty() || read.best_first.empty())
    node.fail("an empty list of cases, readings or words ranks nothing");
  return read;
}

recorded_driver parse_recorded_driver(std::string_view text) {
  const std::size_t remark = std::min(text.find('('), text.size());
  if (remark < text.size() && lowercase(trimmed(text.substr(remark))) != "(user-mode only)") {
    throw input_error("only \"(user-mode only)\" may follow a driver's version");
  }
  return {parse_driver_version(text.substr(0, remark)), remark < text.size()};
}

figure_terms read_terms(const json_node& node) {
  std::vector<std::string> keys{"gpu",     "mig",         "mps",       "variables", "user_mode_only",
                                "drivers", "recorded_on", "tolerance", "reason",    "overrides_behaviour",
                                "values",  "revision",    "ceiling"};
  keys.insert(keys.end(), libraries_of_figures.begin(), libraries_of_figures.end());
  node.allow_keys(keys);
  settings versions;
  for (const auto& [key, name] : library_names) {
    if (node.has(key)) versions[key] = trimmed(node[key].text());
  }
  figure_terms terms{{std::string(trimmed(node["gpu"].text())), versions, node.flag("mig"), node.flag("mps"),
                      node.settings_of("variables")},
                     read_drivers(node),
                     {},
                     read_bound(node, "tolerance"),
                     node.text_or_empty("reason"),
                     node.flag("overrides_behaviour"),
                     node.flag("ceiling")};
  if (node.has("user_mode_only")) terms.scope.user_mode_only = node.flag("user_mode_only");
  for (const json_node& item : node.items_of("recorded_on")) {
    if (!terms.drivers.contains(terms.recorded_on.emplace_back(item.parsed(parse_recorded_driver)).version)) {
      item.fail(
          fmt::format("this driver is outside the expected value's range, {}", to_string(terms.drivers)));
    }
  }
  std::ranges::stable_sort(terms.recorded_on, {}, &recorded_driver::version);
  if (terms.margin() < 0) node["tolerance"].fail("it cannot be negative");
  if (terms.margin() > 0 && trimmed(terms.reason).empty())
    node.fail(R"(a "tolerance" needs a "reason", because readings normally repeat exactly)");
  return terms;
}

void add_figure(std::vector<figure>& figures, const json_node& node, const figure_terms& terms) {
  const figure added{node.place(), terms, read_value(node)};
  for (const figure& other : figures) {
    if (other.value != added.value && other.terms.scope.overlaps(terms.scope) &&
        other.terms.drivers.overlaps(terms.drivers)) {
      node.fail(fmt::format("{} for drivers {} overlaps with {} for drivers {} at {}", to_string(added.value),
                            to_string(terms.drivers), to_string(other.value), to_string(other.terms.drivers),
                            other.place));
    }
  }
  figures.push_back(added);
}

expectations read_expectations(const fs::path& path) {
  const json_node root = json_node::parse(read_text_file(path), path);
  root.require_format(expected_format);
  root.allow_keys(
      {"$schema",   "format",     "experiment", "explanation", "remedy",   "tags",      "symptoms",
       "calls",     "behaviours", "sources",    "claims",      "reported", "plot",      "figures_depend_on",
       "figures",   "revision",   "freed_by",   "costs",       "better",   "secondary", "shows",
       "recognise", "ranks",      "workload"});
  const auto words = [&](const std::string& key) {
    return root.has(key) ? root[key].texts() : std::vector<std::string>{};
  };
  expectations read{path,
                    root["experiment"].text(),
                    root.text_or_empty("explanation"),
                    root.text_or_empty("remedy"),
                    words("tags"),
                    words("symptoms"),
                    words("calls"),
                    root.has("plot") ? root["plot"].dump() : "",
                    root.settings_of("freed_by"),
                    root.revision()};
  if (read.experiment != path.stem()) {
    root["experiment"].fail(
        fmt::format("\"{}\" is not this file's name; they must be the same", read.experiment));
  }
  for (const json_node& item : root.items_of("figures_depend_on")) {
    const std::string name = lowercase(item.text());
    if (!matches_any(libraries_of_figures, name))
      item.fail("expected one of " + joined(libraries_of_figures));
    read.figures_depend_on.push_back(name);
  }
  for (const json_node& item : root.items_of("behaviours")) {
    condition rule = read_condition(item, {"says", "drivers", "documented", "mps"});
    read.behaviours.push_back(
        {item["says"].text(), std::move(rule), read_drivers(item), item.flag("documented")});
    if (item.has("mps")) read.behaviours.back().mps = item.flag("mps");
  }
  for (const auto& [key, into] : {std::pair("costs", &read.costs), std::pair("shows", &read.shows)}) {
    for (const json_node& item : root.items_of(key)) {
      item.allow_keys({"of", "case", "reading"});
      into->push_back({item["of"].text(), item["case"].text(), item["reading"].text()});
    }
  }
  read.recognise = root.settings_of("recognise");
  if (root.has("better")) {
    for (const auto& [pattern, item] : root["better"].members()) {
      const preference wanted = item.parsed(parse_enum<preference>);
      // Copies of our older files have these, which never applied. Heeding them would call a fix a harm.
      if (root["format"].whole_number() < 3 && wanted == preference::same && pattern.ends_with("[*]"))
        continue;
      read.better.emplace_back(pattern, wanted);
    }
  }
  read.secondary = words("secondary");
  read.is_workload = root.flag("workload");
  for (const json_node& item : root.items_of("ranks")) read.ranks.push_back(read_ranking(item));
  sources_by_name sources;
  if (root.has("sources")) {
    for (const auto& [name, item] : root["sources"].members()) sources[name] = read_source(item);
  }
  for (const json_node& item : root.items_of("claims")) {
    claim added = read_claim(item, sources);
    if (find_named(read.claims, added.name) != nullptr) item["name"].fail("another claim has this name");
    read.claims.push_back(std::move(added));
  }
  for (const json_node& item : root.items_of("reported"))
    read.reported.push_back(read_reported(item, sources));
  for (const json_node& item : root.items_of("figures")) {
    const figure_terms terms = read_terms(item);
    const int revision = item.revision(read.revision);
    figure_table& table = revision == read.revision ? read.figures : read.other_revisions[revision];
    for (const auto& [case_name, readings] : item["values"].members()) {
      for (const auto& [name, node] : readings.members()) add_figure(table[case_name][name], node, terms);
    }
  }
  return read;
}

}  // namespace

expectations_by_name load_expectations(const fs::path& folder) {
  if (!fs::is_directory(folder))
    throw input_error(fmt::format("{}: no such folder of expectations", folder.string()));
  expectations_by_name all;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (lowercase(path.extension().string()) == ".json" && !path.filename().string().starts_with('.')) {
      all[path.stem()] = read_expectations(path);
    }
  }
  return all;
}

expectations_by_name corpus_data(const installation& installed, const expectations_by_name& own) {
  expectations_by_name all;
  try {
    if (fs::exists(installed.expected())) all = load_expectations(installed.expected());
  } catch (const input_error& error) {
    tell(fmt::format("Warning: costs, and what counts as better, could not be read: {}", error.what()));
  }
  for (const auto& [name, file] : own) {
    std::vector<ranking> ranks = file.ranks;
    std::ranges::copy(expectations_for(all, name).ranks, std::back_inserter(ranks));
    if (!file.costs.empty() || !file.better.empty()) all[name] = file;
    if (!ranks.empty()) all[name].ranks = std::move(ranks);
  }
  return all;
}

}  // namespace cumemlab
