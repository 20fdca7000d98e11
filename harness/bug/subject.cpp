#include "bug/subject.hpp"

#include <algorithm>

#include "check/judge.hpp"

namespace cumemlab {
namespace {

const finding* sound_finding(const judgement& judged, const std::string& id, const std::string& reading) {
  const auto found = std::ranges::find_if(judged.findings, [&](const finding& each) {
    return each.case_id == id && each.observed.name == reading && is_conclusive(each.verdict);
  });
  return found == judged.findings.end() ? nullptr : &*found;
}

condition equal_to(const samples& observed) {
  return {.equals = stated_value{median(observed.values), observed.unit == unit::bytes}};
}

// Gathers symptoms into one candidate for each case.
void add_symptom(std::vector<bug_subject>& candidates, bug_subject about, const std::string& id,
                 symptom shown) {
  about.shown_by = find_case(about.judged->result->experiment, id);
  auto same = std::ranges::find_if(candidates, [&](const bug_subject& each) {
    return each.shown_by == about.shown_by && each.claim == about.claim &&
           each.last_good == about.last_good && each.fails_check == about.fails_check;
  });
  if (same == candidates.end()) same = candidates.insert(same, about);
  same->symptoms.push_back(std::move(shown));
}

bool only_the_driver_differs(const result& a, const result& b) {
  const auto same = [](const fact& first, const fact& second) {
    return first.group != fact_group::setup || first.text == second.text;
  };
  return a.experiment.revision == b.experiment.revision &&
         a.environment.libraries == b.environment.libraries &&
         std::ranges::equal(facts_of(a.environment), facts_of(b.environment), same);
}

// The nearest earlier driver's sound finding for the same reading, and that driver.
std::pair<const finding*, std::string> before_it(const std::vector<const judgement*>& earlier,
                                                 const finding& found) {
  // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 cannot compile libstdc++'s views.
  for (auto each = earlier.rbegin(); each != earlier.rend(); ++each) {
    if (const finding* same = sound_finding(**each, found.case_id, found.observed.name)) {
      return {same, driver_label((*each)->result->environment)};
    }
  }
  return {};
}

bool is_as_at_first(const std::vector<const judgement*>& earlier, const finding& found) {
  const finding* first = sound_finding(*earlier.front(), found.case_id, found.observed.name);
  return first != nullptr && median(first->observed.values) == median(found.observed.values);
}

void add_changes(std::vector<bug_subject>& candidates, const std::vector<judgement>& judgements,
                 const judgement& judged, bool accepted) {
  const environment& now = judged.result->environment;
  std::vector<const judgement*> earlier;
  for (const judgement& each : judgements) {
    if (each.result->environment.driver < now.driver && only_the_driver_differs(*each.result, *judged.result))
      earlier.push_back(&each);
  }
  for (const finding& found : judged.findings) {
    if (!is_conclusive(found.verdict) || (found.verdict != verdict::changed) != accepted) continue;
    bug_subject about{.kind = subject_kind::driver_change, .judged = &judged, .fails_check = !accepted};
    const auto [before, driver] =
        is_timing(found.observed.unit) ? std::pair<const finding*, std::string>{} : before_it(earlier, found);
    const value observed = median(found.observed.values);
    const bool differs = before != nullptr && median(before->observed.values) != observed &&
                         (before->verdict != verdict::ok || !before->rule.holds_for(observed));
    // Undoing another driver's change is no defect.
    if (differs && accepted && is_as_at_first(earlier, found)) continue;
    if (differs) {
      about.last_good = driver;
      add_symptom(candidates, about, found.case_id, {found.observed, equal_to(before->observed)});
    }
    const bool began_earlier = before != nullptr && before->verdict == verdict::changed;
    if (differs || accepted || began_earlier) continue;
    if (found.reference && found.reference->version < now.driver)
      about.last_good = to_string(*found.reference);
    add_symptom(candidates, about, found.case_id, {found.observed, found.rule});
  }
}

// A change that fails a check comes before one that has been accepted, and a newer driver's before an
// older's.
std::vector<bug_subject> driver_changes(const std::vector<judgement>& judgements) {
  std::vector<bug_subject> candidates;
  for (const bool accepted : {false, true}) {
    for (auto each = judgements.rbegin(); each != judgements.rend(); ++each)
      add_changes(candidates, judgements, *each, accepted);
  }
  return candidates;
}

// The first claim comes first. For each, a fully installed driver is better evidence, and then a newer one.
std::vector<bug_subject> contradicted_claims(const std::vector<judgement>& judgements) {
  auto best_first = transformed(judgements, [](const judgement& each) { return &each; });
  std::ranges::reverse(best_first);
  std::ranges::stable_sort(best_first, [](const judgement* a, const judgement* b) {
    const environment& first = a->result->environment;
    const environment& second = b->result->environment;
    return std::tie(first.user_mode_only, first.gpu) < std::tie(second.user_mode_only, second.gpu);
  });
  std::vector<bug_subject> candidates;
  for (std::size_t place = 0; place < judgements.front().claims.size(); ++place) {
    for (const judgement* judged : best_first) {
      const claim_finding& found = judged->claims.at(place);
      for (const claim_evidence& each : found.against) {
        add_symptom(candidates,
                    {.kind = subject_kind::contradicted_claim, .judged = judged, .claim = found.claim},
                    each.case_id, {each.observed, *each.test});
      }
    }
  }
  return candidates;
}

std::vector<key_reading> key_readings(const judgement& judged) {
  std::vector<key_reading> keys = judged.expectations->costs;
  std::ranges::copy(judged.expectations->shows, std::back_inserter(keys));
  return keys;
}

// What an observation must show: the behaviour, which holds on any GPU, or else the value that was seen.
std::optional<condition> sign_of(const finding& found, const judgement& judged) {
  const auto behaviours =
      behaviours_for(*judged.expectations, judged.result->environment, found.case_id, found.observed.name);
  if (found.verdict != verdict::changed && !found.overrides_behaviour && !behaviours.empty())
    return behaviours.front()->condition;
  if (found.verdict == verdict::ok && !found.expected().empty()) return found.rule;
  return is_timing(found.observed.unit) ? std::nullopt : std::optional(equal_to(found.observed));
}

// Of a case's readings, those that make the phenomenon's point; of those, the ones that show a behaviour.
std::optional<bug_subject> observation(const std::vector<judgement>& judgements, const std::string& id) {
  for (const judgement& judged : judgements) {
    const std::vector<key_reading> keys = key_readings(judged);
    std::map<std::pair<bool, bool>, std::vector<bug_subject>> by_worth;
    for (const finding& found : judged.findings) {
      const std::optional<condition> sign =
          found.case_id == id && is_conclusive(found.verdict) ? sign_of(found, judged) : std::nullopt;
      if (!sign) continue;
      const bool is_key = std::ranges::any_of(keys, [&](const key_reading& each) {
        return each.case_name == id && each.reading == found.observed.name;
      });
      const bool is_behaviour =
          !behaviours_for(*judged.expectations, judged.result->environment, id, found.observed.name).empty();
      add_symptom(by_worth[{is_key, is_behaviour}], {subject_kind::observation, &judged}, id,
                  {found.observed, *sign});
    }
    if (!by_worth.empty()) return by_worth.rbegin()->second.front();
  }
  return std::nullopt;
}

// A claim is shown on its best evidence, by a case that leaves the card alone and has the fewest readings.
bug_subject most_harmful(const std::vector<bug_subject>& candidates) {
  const bug_subject& worst = *std::ranges::max_element(candidates, {}, [](const bug_subject& each) {
    return std::tuple{each.fails_check, !each.shown_by->opt_in, harm_of(each)};
  });
  if (worst.claim == nullptr) return worst;
  const judgement* best = std::ranges::find(candidates, worst.claim, &bug_subject::claim)->judged;
  return *std::ranges::max_element(candidates, {}, [&](const bug_subject& each) {
    return std::tuple{each.claim == worst.claim && each.judged == best, !each.shown_by->opt_in,
                      -std::ssize(samples_of(*each.shown_by)), harm_of(each)};
  });
}

void add_control_and_workaround(bug_subject& subject) {
  const experiment& described = subject.judged->result->experiment;
  for (const experiment_case& each : described.cases) {
    if (!each.control || &each == subject.shown_by) continue;
    const bool closer = subject.control != nullptr &&
                        subject.control->function != subject.shown_by->function &&
                        each.function == subject.shown_by->function;
    if (subject.control == nullptr || closer) subject.control = &each;
  }
  if (subject.claim == nullptr) return;
  if (const experiment_case* named = find_case(described, subject.claim->control)) subject.control = named;
  if (subject.claim->workaround)
    subject.workaround = find_case(described, subject.claim->workaround->case_name);
}

void refuse_unknown_names(const std::vector<judgement>& judgements, const subject_choice& choice) {
  const std::vector<claim>& claims = judgements.front().expectations->claims;
  if (!choice.claim.empty() && find_named(claims, choice.claim) == nullptr) {
    throw input_error(fmt::format("--claim {}: unknown claim; {}", choice.claim,
                                  suggestion(choice.claim, names_in(claims))));
  }
  const auto has_case = [&](const judgement& each) {
    return find_case(each.result->experiment, choice.case_name) != nullptr;
  };
  if (!choice.case_name.empty() && std::ranges::none_of(judgements, has_case)) {
    throw input_error(
        fmt::format("--case {}: unknown case; {}", choice.case_name,
                    suggestion(choice.case_name, names_in(judgements.front().result->experiment.cases))));
  }
}

}  // namespace

std::optional<bug_subject> choose_subject(const std::vector<judgement>& judgements,
                                          const subject_choice& choice) {
  refuse_unknown_names(judgements, choice);
  std::vector<bug_subject> candidates = driver_changes(judgements);
  if (!choice.change) std::ranges::copy(contradicted_claims(judgements), std::back_inserter(candidates));
  for (bug_subject& each : candidates) keep_harmful_symptoms(each, !choice.claim.empty());
  std::erase_if(candidates, [&](const bug_subject& each) {
    return each.symptoms.empty() ||
           (!choice.claim.empty() && (each.claim == nullptr || each.claim->name != choice.claim)) ||
           (!choice.case_name.empty() && case_id(*each.shown_by) != choice.case_name);
  });
  std::optional<bug_subject> subject;
  if (!candidates.empty()) {
    subject = most_harmful(candidates);
  } else if (choice.claim.empty() && !choice.change) {
    subject = observation(judgements, choice.case_name);
  }
  if (subject) add_control_and_workaround(*subject);
  return subject;
}

std::string most_telling_case(const judgement& judged) {
  const std::vector<key_reading> keys = key_readings(judged);
  return case_id(
      *std::ranges::min_element(judged.result->experiment.cases, {}, [&](const experiment_case& each) {
        const bool is_measured = std::ranges::any_of(judged.findings, [&](const finding& found) {
          return found.case_id == case_id(each) && is_conclusive(found.verdict);
        });
        // A walk's digest shows nobody anything. `replay --seed` writes the program for one that has changed.
        const bool has_walks = std::ranges::any_of(
            samples_of(each), [](const samples& one) { return !seed_of_walk(one.name).empty(); });
        return std::tuple{
            !is_measured, has_walks,
            each.control, each.function == meter_control_function,
            each.opt_in,  std::ranges::find(keys, each.name, &key_reading::case_name) - keys.begin()};
      }));
}

occurrence occurrence_in(const bug_subject& subject, const judgement& judged, const std::string& case_id) {
  const experiment_case* each = find_case(judged.result->experiment, case_id);
  const bool sound = std::ranges::any_of(judged.findings, [&](const finding& found) {
    return found.case_id == case_id && is_conclusive(found.verdict);
  });
  if (each == nullptr || !sound) return {};
  const auto shows = [&](const repetition& run) {
    return std::ranges::all_of(subject.symptoms, [&](const symptom& shown) {
      const reading* taken = find_named(run.readings, shown.observed.name);
      return taken != nullptr &&
             shown.expected.holds_for(taken->value) == (subject.kind == subject_kind::observation);
    });
  };
  return {static_cast<std::size_t>(std::ranges::count_if(each->repetitions, shows)),
          each->repetitions.size()};
}

}  // namespace cumemlab
