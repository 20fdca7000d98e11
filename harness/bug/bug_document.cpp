#include <algorithm>
#include <regex>
#include <utility>

#include "bug/bug_report.hpp"
#include "compare/compare.hpp"

namespace cumemlab {
namespace {

const std::map<source_kind, std::string> weight_of_source{
    {source_kind::documentation,
     "This is NVIDIA's documentation, so either the driver or the text needs correcting."},
    {source_kind::blog, "A sentence in a blog post is not an API promise, but people plan by it."},
    {source_kind::forum_answer, "A forum answer is not an API promise."},
    {source_kind::user_report, "This is a user's report, and promises nothing on NVIDIA's behalf."},
    {source_kind::common_expectation, "No NVIDIA document promises this, but none warns of the opposite."}};

std::string how_often(const occurrence& seen) {
  return fmt::format("{} of {}", seen.shown, counted(seen.runs, "run"));
}

std::string meaning_of(const symptom& shown, const experiment& described) {
  return find_named(described.readings, base_name(shown.observed.name))->meaning;
}

// "the memory held after serving 48 shapes", where the reading's meaning allows it.
std::string quantity_of(const symptom& shown, const experiment& described) {
  static const std::regex participle(R"((\w+ed|Held|Kept|Left|Taken) .*)");
  static const std::regex last_number(R"(=(\d+)\]$)");
  std::string meaning = meaning_of(shown, described);
  if (std::smatch point; std::regex_search(shown.observed.name, point, last_number))
    meaning = std::regex_replace(meaning, std::regex("this many"), point.str(1));
  if (shown.observed.unit != unit::bytes || meaning.size() > 200 || !std::regex_match(meaning, participle))
    return fmt::format("\"{}\"", meaning);
  return "the memory " + lowercase(meaning.substr(0, 1)) + meaning.substr(1);
}

// A pool's cap stands for a full card, so the reader will ask whether the real thing behaves alike.
void add_whole_card(document& content, const bug_subject& subject) {
  settings uncapped = subject.shown_by->parameters;
  if (!uncapped.contains("arena_mib") || std::exchange(uncapped["arena_mib"], "0") == "0") return;
  for (const experiment_case& each : subject.judged->result->experiment.cases) {
    if (each.function != subject.shown_by->function || each.parameters != uncapped) continue;
    const occurrence seen = occurrence_in(subject, *subject.judged, case_id(each));
    if (seen.runs == 0) continue;
    content.emplace_back(
        paragraph{fmt::format("The pool is capped only to keep the test small. With the default pool, and "
                              "every size scaled to the whole card, the same was seen in {} (case {}).",
                              how_often(seen), each.name)});
    return;
  }
  content.emplace_back(paragraph{
      "The pool is capped to keep the test small. These results hold no such run on the default pool."});
}

void add_summary(document& content, const bug_subject& subject, const reproducer& made) {
  const result& shown = *subject.judged->result;
  const bool is_observation = subject.kind == subject_kind::observation;
  content.emplace_back(heading{1, bug_title(subject)});
  const std::string& explanation = subject.judged->expectations->explanation;
  if (!explanation.empty())
    content.emplace_back(paragraph{(subject.claim != nullptr ? "" : "Background: ") + explanation});

  content.emplace_back(heading{2, is_observation ? "Observed" : "Expected and observed"});
  content.emplace_back(paragraph{fmt::format("{}{}Measured as case {} on {}.", made.description,
                                             made.description.empty() ? "" : " ", subject.shown_by->name,
                                             environment_label(shown.environment))});
  table setup;
  for (const auto& [name, text] : made.parameters) {
    if (const auto* declared = find_named(shown.experiment.parameters, name))
      setup.rows.push_back({{declared->meaning}, {text}});
  }
  if (!setup.rows.empty()) content.emplace_back(setup);
  table readings{{"What", is_observation ? "The sign of it" : "Expected", "Observed", "Reading"}};
  for (const symptom& each : subject.symptoms) {
    readings.rows.push_back({{meaning_of(each, shown.experiment)},
                             {to_string(each.expected)},
                             {to_string(each.observed.values, each.observed.unit), tone::bad},
                             {each.observed.name}});
  }
  content.emplace_back(readings);
  add_whole_card(content, subject);
  if (subject.kind != subject_kind::driver_change) return;
  if (const double bytes = harm_of(subject).second; bytes > 0 && bytes <= meter_step_bytes)
    content.emplace_back(
        paragraph{"The driver counts memory in steps of 2 MiB, so this may be a few bytes that cross a step, "
                  "and may not show on another machine."});
  if (subject.last_good.empty()) {
    content.emplace_back(paragraph{
        "These results name no earlier driver with the expected value, so the driver may not be the cause."});
    return;
  }
  content.emplace_back(table{{},
                             {{{"Last good driver"}, {subject.last_good}},
                              {{"First bad driver"}, {driver_label(shown.environment)}}}});
}

void add_steps(document& content, const bug_subject& subject, const reproducer& made) {
  add_steps_to_run(content, made);
  if (const environment& where = subject.judged->result->environment;
      subject.kind == subject_kind::driver_change) {
    content.emplace_back(paragraph{fmt::format(
        "It looks for a departure from the expected values above, so run it on an {} with driver {}{}.",
        where.gpu, where.driver.text,
        where.user_mode_only
            ? ", or with the folder of that version's cuda-compat package first in LD_LIBRARY_PATH"
            : "")});
  }
  if (subject.judged->other_revision) {
    content.emplace_back(paragraph{
        "Warning: the results were recorded with another revision of the experiment than the reproducer "
        "was made from.",
        tone::bad});
  }
}

void add_occurrences(document& content, const bug_subject& subject,
                     const std::vector<judgement>& judgements) {
  table seen{{"GPU", "Driver", "Kernel module", "Seen in"}};
  std::map<std::string, std::pair<std::size_t, occurrence>> rows;
  for (const judgement& judged : judgements) {
    const occurrence here = occurrence_in(subject, judged, case_id(*subject.shown_by));
    if (here.runs == 0) continue;
    const environment& where = judged.result->environment;
    const auto [row, is_new] = rows.try_emplace(environment_folder(where), seen.rows.size(), occurrence{});
    if (is_new) seen.rows.push_back({{where.gpu}, {driver_label(where)}, {where.kernel_module}, {}});
    auto& [place, total] = row->second;
    total = {total.shown + here.shown, total.runs + here.runs};
    seen.rows[place].back().text = how_often(total);
  }
  content.emplace_back(heading{2, "How often, and where"});
  content.emplace_back(seen);
  const bool any_shared = std::ranges::any_of(subject.shown_by->repetitions, &repetition::shared);
  const bool any_user_mode = std::ranges::any_of(
      judgements, [](const judgement& each) { return each.result->environment.user_mode_only; });
  content.emplace_back(paragraph{
      std::string(any_shared
                      ? "Some runs shared their process with other cases; the reproducer uses a fresh one."
                      : "Each run is a fresh process.") +
      (any_user_mode ? " User-mode only means that version's libcuda, from NVIDIA's "
                       "forward-compatibility package, over the kernel module shown."
                     : "")});
  if (const experiment_case* control = subject.control) {
    content.emplace_back(paragraph{
        fmt::format("The attached results include a control, {}, whose answer is known.", control->name)});
  }
}

void add_workaround(document& content, const bug_subject& subject) {
  content.emplace_back(heading{2, "Workaround"});
  if (subject.workaround == nullptr) {
    const std::string& remedy = subject.judged->expectations->remedy;
    content.emplace_back(paragraph{"None has been tested for this finding." +
                                   (remedy.empty() ? "" : " General advice: " + remedy)});
    return;
  }
  const occurrence left = occurrence_in(subject, *subject.judged, subject.workaround->name);
  const std::string tested = left.runs == 0 ? "These results do not include a run of it."
                                            : "With it, the problem was seen in " + how_often(left) + ".";
  content.emplace_back(paragraph{fmt::format("{} {} To try it, give the reproducer --workaround.",
                                             subject.claim->workaround->says, tested)});
}

}  // namespace

void add_claim(document& content, const claim& cited) {
  content.emplace_back(heading{2, "Why that was expected"});
  content.emplace_back(paragraph{cited.says});
  content.emplace_back(
      paragraph{fmt::format("Source ({}): {}.", to_string(cited.source.kind), cited.source.title),
                tone::plain, cited.source.url});
  content.emplace_back(
      paragraph{cited.standing.empty() ? weight_of_source.at(cited.source.kind) : cited.standing});
}

void add_steps_to_run(document& content, const reproducer& made) {
  content.emplace_back(heading{2, "Steps to reproduce"});
  content.emplace_back(
      paragraph{fmt::format("On an otherwise idle GPU, {} the attached {}. It exits with {}.",
                            made.build_command.empty() ? "run" : "build and run", made.file, exit_meanings)});
  content.emplace_back(
      code{std::string(trimmed(joined(made.build_command, " ") + "\n" + joined(made.run_command, " ")))});
}

void add_verification(document& content, const verification& checked) {
  if (!checked.not_run_because.empty()) {
    content.emplace_back(
        paragraph{fmt::format("The reproducer was not verified: {}.", checked.not_run_because)});
    return;
  }
  const char* outcome = checked.outcome == reproduced
                            ? "Verified: the reproducer was built and run, and reproduced this"
                        : checked.outcome == not_reproduced
                            ? "The reproducer was built and run, but did not reproduce this"
                            : "The reproducer was not verified: it was built, but could not run";
  content.emplace_back(paragraph{fmt::format("{} on {}.", outcome, environment_label(checked.environment))});
  content.emplace_back(code{std::string(trimmed(checked.transcript))});
}

void add_filing(document& content, const std::optional<environment>& shown_on,
                const std::string& what_to_send) {
  if (shown_on) {
    table facts;
    for (const fact& each : facts_of(*shown_on)) facts.rows.push_back({{each.name}, {each.text}});
    if (!shown_on->libraries.empty()) facts.rows.push_back({{"library"}, {libraries_label(*shown_on)}});
    add_section(content, {2, "Environment"}, facts);
  }
  content.emplace_back(heading{2, "Where to file"});
  content.emplace_back(paragraph{"File it at", tone::plain, nvidia_bug_form});
  content.emplace_back(paragraph{what_to_send +
                                 " NVIDIA may ask for the output of nvidia-bug-report.sh. That script needs "
                                 "root and gathers the host's logs, so it was not run."});
}

std::string bug_title(const bug_subject& subject) {
  const result& shown = *subject.judged->result;
  const symptom& first = subject.symptoms.front();
  const std::string observed = to_string(first.observed.values, first.observed.unit);
  if (subject.kind == subject_kind::observation) return shown.experiment.title;
  if (subject.claim != nullptr && !subject.claim->if_contradicted.empty())
    return subject.claim->if_contradicted;
  const std::string driver = shown.environment.driver.text;
  std::string contrast = fmt::format("{} instead of {}", observed, to_string(first.expected));
  std::ranges::replace(contrast, '_', ' ');
  const expectations& about = *subject.judged->expectations;
  for (const key_reading& cost : about.costs) {
    if (cost.case_name == subject.shown_by->name && cost.reading == first.observed.name)
      return fmt::format("{} costs {} with driver {}", cost.of, contrast, driver);
  }
  const std::string quantity = quantity_of(first, shown.experiment);
  const bool needs_a_call =
      !about.calls.empty() && !std::regex_search(quantity, std::regex(R"(\bcu\w*[A-Z])"));
  return fmt::format("With driver {}, {} is {}{}", driver, quantity, contrast,
                     needs_a_call ? ", in a test of " + about.calls.front() : "");
}

document bug_document(const bug_subject& subject, const std::vector<judgement>& judgements,
                      const reproducer& made, const verification& checked, bool has_plot) {
  document content;
  add_summary(content, subject, made);
  if (subject.claim != nullptr) add_claim(content, *subject.claim);
  add_steps(content, subject, made);
  add_verification(content, checked);
  add_occurrences(content, subject, judgements);
  const result& shown = *subject.judged->result;
  if (has_plot) content.emplace_back(image{shown.experiment.title, shown.experiment.name + ".png"});
  add_workaround(content, subject);
  add_filing(content, shown.environment,
             "Paste report.txt and attach the archive, which also holds the reproducer and the raw results.");
  return content;
}

}  // namespace cumemlab
