#include "corpus/catalog.hpp"
#include "corpus/expected_file.hpp"
#include "search/search.hpp"
#include "support/console.hpp"

namespace cumemlab {
namespace {

struct list_options {
  std::vector<std::string> search;
  std::vector<std::string> tags;
  bool with_cases = false;
};

exit_code list_experiments(const installation& installed, const list_options& options) {
  std::vector<std::string> names = listed_experiments(installed);
  if (names.empty()) tell("There are no experiments: this cumemlab was built without CUDA.");
  if (!names.empty() && (!options.search.empty() || !options.tags.empty())) {
    const expectations_by_name expected = load_expectations(installed.expected());
    const std::string phrase = joined(options.search, " ");
    names = mentioning(phrase, with_tags(options.tags, names, expected), expected);
    if (names.empty()) tell(fmt::format("No experiment mentions \"{}\".", phrase));
  }
  std::size_t width = 0;
  for (const std::string& name : names) width = std::max(width, name.size());
  for (const std::string& name : names) {
    experiment described;
    try {
      described = describe_experiment(installed, name);
    } catch (const missing_library& error) {
      described.title = fmt::format("({})", error.what());
    }
    print(fmt::format("{:<{}}  {}\n", name, width, printable(described.title)));
    if (!options.with_cases) continue;
    table cases;
    for (const experiment_case& each : described.cases) {
      settings fixed = each.parameters;
      fixed.insert(each.variables.begin(), each.variables.end());
      cases.rows.push_back({{each.name},
                            {each.control  ? "control"
                             : each.opt_in ? "opt-in"
                                           : ""},
                            {to_string(fixed), tone::faint}});
    }
    print(document{cases});
  }
  return exit_unchanged;
}

}  // namespace

command list_command(const installation& installed) {
  static list_options in;
  return {"list",
          "List the experiments",
          {{"WORDS", &in.search, "Only those with this symptom or CUDA call, such as: out of memory"},
           tag_option(in.tags),
           {"--cases", &in.with_cases, "Also list their cases"}},
          [&installed] { return list_experiments(installed, in); }};
}

}  // namespace cumemlab
