#include "corpus/value.hpp"
#include "replay/replay.hpp"

namespace cumemlab {
namespace {

std::string remedy_text(remedy_kind kind, long long step) {
  if (kind == remedy_kind::reserve) return "allocate and free 99 % of the limit at the start, with keep=all";
  return fmt::format("{} before step {}", kind == remedy_kind::trim ? "trim the pool" : "synchronize", step);
}

std::string pace_words(pace pace) {
  return pace == pace::idle ? "if the GPU keeps up" : "if the host runs ahead";
}

std::string place_of(const refusal& failure, input_kind kind) {
  if (failure.line <= 0) return fmt::format("step {}", failure.number);
  return fmt::format("step {} ({} {})", failure.number,
                     kind == input_kind::pytorch_snapshot ? "event" : "line", failure.line);
}

std::string basis_words(const replay_run& run) {
  return run.playback.gpu == nullptr ? "predicted"
                                     : "measured on " + environment_label(run.playback.gpu->environment);
}

std::string result_words(const replay_answer& answer, input_kind kind) {
  const playback_summary& summary = answer.lead().summary;
  if (!summary.first_failure) return "every allocation succeeds";
  return "out of memory at " + place_of(*summary.first_failure, kind);
}

void add_lead(document& content, const replay_outcome& outcome) {
  const replay_answer& asked = outcome.asked;
  const playback_summary& summary = asked.lead().summary;
  const bool is_trace = outcome.input.kind != input_kind::scenario;
  std::string title = fmt::format("{}{}{}, {}", asked.drivers_differ() ? "the drivers differ; " : "",
                                  is_trace || asked.pace == pace::busy ? pace_words(asked.pace) + ", " : "",
                                  result_words(asked, outcome.input.kind), basis_words(asked.lead()));
  title[0] = static_cast<char>(std::toupper(title[0]));
  if (asked.diagnosis) title += ": " + failure_sentence(*asked.diagnosis);
  content.emplace_back(heading{2, title});

  table lines;
  if (asked.diagnosis) {
    lines.add("Cause", asked.diagnosis->advice.cause);
    lines.add("What to do", advice_sentence(*asked.diagnosis));
  } else {
    lines.add("The pool",
              fmt::format("reserves at most {} for {} live, over {}.", amount_text(summary.peak_reserved),
                          amount_text(summary.peak_live), counted(summary.steps, "step")));
  }
  const std::optional<pytorch_facts>& pytorch = outcome.input.pytorch;
  if (outcome.input.first_refused_line > 0 && !asked.diagnosis) {
    lines.add(
        "What to do",
        fmt::format(
            "The program itself ran out at {} {}. {}", pytorch ? "event" : "line",
            outcome.input.first_refused_line,
            asked.scenario.pool.limit != 0 ? fmt::format("Under a limit of {}, CUDA's pool would not have.",
                                                         amount_text(asked.scenario.pool.limit))
            : pytorch ? fmt::format("To see if CUDA's pool would, add --limit {}MiB, the room that it had.",
                                    pytorch->room_at_failure >> 20)
                      : "To see why, add --limit with the memory that its pool could have."));
  }
  if (outcome.other && outcome.other->diagnosis && !asked.diagnosis) {
    lines.add("But",
              fmt::format("{}, {}. --pace {} says why.", pace_words(outcome.other->pace),
                          result_words(*outcome.other, outcome.input.kind), to_string(outcome.other->pace)));
  } else if (!asked.diagnosis && outcome.input.first_refused_line == 0) {
    lines.add("Next", asked.scenario.pool.limit == 0
                          ? "No limit was set; --limit SIZE shows what fails on a card of that size."
                          : fmt::format("Nothing to do: it fits the limit of {}.",
                                        amount_text(asked.scenario.pool.limit)));
  }
  if (pytorch)
    lines.add(
        "For PyTorch",
        "That is CUDA's pool. --allocator pytorch, without --conf, ranks the settings of PyTorch's own.");
  content.emplace_back(lines);
}

void add_failure(document& content, const replay_answer& answer) {
  const diagnosis& found = *answer.diagnosis;
  const std::string model = answer.lead().playback.gpu == nullptr ? "" : " (predicted)";
  content.emplace_back(
      heading{2, "At the first failure" + (answer.lead().summary.failures > 1
                                               ? fmt::format(", of {}", answer.lead().summary.failures)
                                               : "")});
  content.emplace_back(table{
      {},
      {{{"request"}, {fmt::format("{}, for {}", amount_text(found.failure.bytes), found.failure.name)}},
       {{"live"}, {amount_text(found.failure.live)}},
       {{"reserved"}, {amount_text(found.failure.reserved)}},
       {{"pending frees"}, {amount_text(found.pending) + model}},
       {{"largest hole"}, {amount_text(found.largest_hole) + model}},
       {{"limit"},
        {amount_text(found.limit) + (answer.card_is_limit ? ", which is what the card had free" : "")}}}});
  content.emplace_back(remedy_table(found));
}

void add_paces(document& content, const replay_outcome& outcome) {
  table paces{{"", "Peak live", "Peak reserved", "Outcome", "How known"}};
  for (const replay_answer* each : {&outcome.asked, &*outcome.other}) {
    const playback_summary& summary = each->lead().summary;
    paces.rows.push_back({{pace_words(each->pace)},
                          {amount_text(summary.peak_live)},
                          {amount_text(summary.peak_reserved)},
                          {result_words(*each, outcome.input.kind) +
                           (each->diagnosis ? ": " + to_string(each->diagnosis->cause) : "")},
                          {each->lead().playback.basis()}});
  }
  if (const std::optional<pytorch_facts>& pytorch = outcome.input.pytorch) {
    const long long refused = outcome.input.first_refused_line;
    paces.rows.push_back(
        {{"PyTorch's own allocator"},
         {},
         {amount_text(pytorch->peak_reserved)},
         {refused > 0 ? fmt::format("out of memory at event {}", refused) : "no failure recorded"},
         {"the snapshot"}});
  }
  add_section(content, {2, "What CUDA's pool would do with these requests"}, paces);
  content.emplace_back(
      paragraph{"A trace does not say when the GPU was busy, so there are two answers. Neither is what the "
                "program's own allocator did."});
}

void add_runs(document& content, const replay_answer& answer, const std::string& suffix) {
  std::vector<std::string> lines;
  for (const replay_run& each : answer.runs) {
    const std::string driver = driver_label(each.playback.gpu->environment);
    if (const std::optional<disagreement>& at = each.from_first_driver) {
      lines.push_back(fmt::format("Driver {} first differs at step {} ({}): {}. Under {}: {}.", driver,
                                  at->number, at->step, at->second,
                                  answer.runs.front().playback.gpu->environment.driver.text, at->first));
    }
    const std::optional<disagreement>& at = each.from_prediction;
    lines.push_back(
        at ? fmt::format("Driver {} parts from the prediction at step {} ({}). Measured: {}. Predicted: {}.",
                         driver, at->number, at->step, at->second, at->first)
           : fmt::format("Driver {}: prediction and measurement agree at all {}.", driver,
                         counted(each.summary.steps, "step")));
  }
  add_section(content, {2, "Against the model" + suffix}, lines);
}

}  // namespace

std::string doubt_about(const scenario& played) {
  if (played.streams.size() < 2 || played.model) return "";
  return "With several streams, trust a prediction less: the model misses a few such scenarios, and the "
         "order in which a pool looks through the streams' frees differs between processes.";
}

std::string failure_sentence(const diagnosis& found) {
  return fmt::format("{} refused with {} live, under a limit of {}", amount_text(found.failure.bytes),
                     amount_text(found.failure.live), amount_text(found.limit));
}

std::string advice_sentence(const diagnosis& found) {
  std::vector<std::string> ways;
  for (const remedy_trial& each : found.remedies) {
    if (each.works) ways.push_back(remedy_text(each.kind, found.failure.number));
  }
  if (found.smallest_limit > 0)
    ways.push_back(fmt::format("find {} for the pool", amount_text(found.smallest_limit)));
  std::string tried = joined(ways, "; or ") + ".";
  if (!found.remedies.front().works) return found.advice.remedy + (ways.empty() ? "" : " Or " + tried);
  tried[0] = static_cast<char>(std::toupper(tried[0]));
  return tried;
}

table remedy_table(const diagnosis& found) {
  table tried{{"Remedy", "Result", "How known"}};
  for (const remedy_trial& each : found.remedies) {
    const cell result =
        !each.works ? cell{"does not help", tone::bad}
        : each.later_failure == 0
            ? cell{"works", tone::good}
            : cell{fmt::format("works here; step {} then fails", each.later_failure), tone::warning};
    tried.rows.push_back({{remedy_text(each.kind, found.failure.number)}, result, {each.basis}});
  }
  if (found.smallest_limit > 0)
    tried.rows.push_back(
        {{fmt::format("the smallest limit that would do: {}", amount_text(found.smallest_limit))},
         {"works", tone::good},
         {found.smallest_limit_basis}});
  return tried;
}

document replay_document(const replay_outcome& outcome) {
  document content;
  add_lead(content, outcome);
  if (outcome.asked.diagnosis) add_failure(content, outcome.asked);
  if (outcome.other) add_paces(content, outcome);
  std::vector<std::string> notes = outcome.input.notes;
  bool any_predicted = false;
  for (const replay_answer* each : {&outcome.asked, outcome.other ? &*outcome.other : nullptr}) {
    if (each == nullptr) continue;
    const bool is_measured = each->lead().playback.gpu != nullptr;
    if (is_measured) add_runs(content, *each, outcome.other ? ", " + pace_words(each->pace) : "");
    any_predicted = any_predicted || !is_measured;
    if (!each->not_played_because.empty())
      notes.push_back(fmt::format("What happens {} was not measured: {}.", pace_words(each->pace),
                                  each->not_played_because));
  }
  if (const std::string doubt = doubt_about(outcome.asked.scenario); any_predicted && !doubt.empty())
    notes.push_back(doubt);
  if (!notes.empty()) content.emplace_back(bullets{notes});
  return content;
}

}  // namespace cumemlab
