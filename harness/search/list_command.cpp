#include <algorithm>
#include <sstream>

#include "corpus/catalog.hpp"
#include "corpus/expected_file.hpp"
#include "logs/log_document.hpp"
#include "search/search.hpp"
#include "search/terms.hpp"
#include "support/console.hpp"

namespace cumemlab {
namespace {

struct list_options {
  std::vector<std::string> search;
  std::vector<std::string> tags;
  bool with_cases = false;
};

// Tells what an out-of-memory message's numbers show, and returns the experiments behind that.
std::vector<std::string> diagnose(const installation& installed, const std::string& words) {
  std::istringstream text(words);
  const job_log log = read_job_log(text);
  if (log.failures.empty() || log.failures[0].message.facts.bytes == 0) return {};
  const advice_book advice = load_advice_book(installed);
  tell(render_text(log_document(log, advice, false), false));
  const logged_failure& first = log.failures[0];
  return transformed(first.findings,
                     [&](const auto& each) { return words_for(each, first, advice).experiment; });
}

exit_code list_experiments(const installation& installed, const list_options& options) {
  std::vector<std::string> names = listed_experiments(installed);
  if (names.empty()) tell("There are no experiments: this cumemlab was built without CUDA.");
  search_result found;
  const std::string words = joined(options.search, " ");
  const std::vector<std::string> diagnosed = diagnose(installed, words);
  if (!names.empty() && (!options.search.empty() || !options.tags.empty())) {
    const expectations_by_name expected = load_expectations(installed.expected());
    names = with_tags(options.tags, names, expected);
    if (!options.search.empty()) {
      found = search(words, names, expected, diagnosed);
      names = found.names;
    }
  }
  const std::string own_program = "To find the cause in your own program: cumemlab explain -- PROGRAM";
  const bool ran_out = std::ranges::count(terms_of(words), "oom") > 0;
  if (ran_out && diagnosed.empty())
    tell("Running out of memory has many causes, and the card may simply be full.\n" + own_program);
  if (!found.fits_well)
    tell(names.empty() ? "No experiment fits that." : "No experiment fits that well. The nearest:");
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
  if (options.search.empty()) return exit_unchanged;
  if (found.fits_well && !names.empty())
    tell("To read about the first: cumemlab show " + shell_word(names.front()));
  if (!ran_out) tell(own_program);
  return exit_unchanged;
}

}  // namespace

command list_command(const installation& installed) {
  static list_options in;
  return {"list",
          "List the experiments, or find those that fit a symptom",
          {{"WORDS", &in.search, "A sentence, an error message or a CUDA call; the best fit comes first"},
           tag_option(in.tags),
           {"--cases", &in.with_cases, "Also list their cases"}},
          [&installed] { return list_experiments(installed, in); }};
}

}  // namespace cumemlab
