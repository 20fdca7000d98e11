#include "replay/what_if.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

bool ends_in_failure(const what_if& found) {
  return found.input.history && found.input.first_refused_line > 0;
}

bool is_approximate(const what_if& found) {
  return found.agreement &&
         (found.lacks_history() || found.agreement->first_miss != 0 || found.input.history->begins_late());
}

// A trace ends at its failure, so nothing is known of what would have followed.
std::string outcome_words(const what_if& found, const setting_outcome& outcome) {
  if (!outcome.fits) return "runs out";
  return ends_in_failure(found) ? "survives this request" : "fits";
}

std::string summary_of(const what_if& found, const setting_outcome& outcome) {
  std::string reserve = fmt::format("reserves at most {}", amount_text(outcome.peak_reserved));
  if (found.limit == 0) return reserve;
  if (!outcome.fits)
    return fmt::format(
        "runs out under {}{}", amount_text(found.limit),
        outcome.smallest_limit > 0 ? ", and needs " + amount_text(outcome.smallest_limit) : "");
  return fmt::format("{} under {}, with {} to spare and {}", outcome_words(found, outcome),
                     amount_text(found.limit), amount_text(found.limit - outcome.smallest_limit),
                     outcome.retries == 1 ? "1 retry" : fmt::format("{} retries", outcome.retries));
}

// Less than a fiftieth is within what another order of addresses can do.
bool gains(const setting_outcome& best, const setting_outcome& own) {
  if (!best.fits || !own.fits) return best.fits;
  return best.retries < own.retries || best.peak_reserved < own.lowest_peak_reserved / 50 * 49;
}

std::string export_line(const std::string& conf) {
  if (conf == "default") return "unset PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF";
  const bool needs_fraction = conf.find("garbage_collection_threshold") != std::string::npos;
  return "export PYTORCH_CUDA_ALLOC_CONF=" + shell_word(conf) +
         (needs_fraction ? "  # Only with torch.cuda.set_per_process_memory_fraction at this limit." : "");
}

std::string peak_lines_text(const what_if& found) {
  std::vector<std::string> lines;
  for (const auto& [site, bytes] :
       found.input.history ? found.input.history->peak_lines : decltype(allocator_history::peak_lines){})
    lines.push_back(fmt::format("{} from {}", amount_text(bytes), site));
  return lines.empty() ? "Hold less. A snapshot that is recorded with stacks would name the lines."
                       : fmt::format("Hold less. At the peak there is {}.", joined(lines, "; "));
}

std::string trust_text(const what_if& found) {
  if (!found.agreement) return "This is no snapshot, so there are no addresses to check the model against.";
  const agreement& agreed = *found.agreement;
  std::string text =
      fmt::format("Under the snapshot's own settings, the model reproduces {} of its {} addresses.",
                  agreed.reproduced, agreed.blocks);
  if (agreed.first_miss != 0)
    text += fmt::format(" It parts at event {}, so all of this is approximate.", agreed.first_miss);
  if (found.input.history->begins_late())
    text += " The history begins late, so other settings are approximate.";
  return text;
}

// With the request that a failure cut off.
long long live_peak_of(const what_if& found) {
  scenario unlimited = found.answer.scenario;
  unlimited.pool.limit = 0;
  return found.answer.diagnosis ? summarize(predict(unlimited)).peak_live
                                : found.answer.lead().summary.peak_live;
}

void add_verdict(document& content, const what_if& found, long long live) {
  const setting_outcome& lead = found.settings.empty() ? found.asked : found.settings.front();
  const bool is_better = gains(lead, found.own);
  std::string title, advice;
  if (found.settings.empty() && lead.conf == found.own.conf) {
    title = "as it is set, PyTorch " + summary_of(found, lead);
    advice = "Leave out --conf to search the settings.";
  } else if (found.settings.empty() || is_better) {
    title = fmt::format("with {}, PyTorch {}; as it is set, it {}", lead.conf, summary_of(found, lead),
                        summary_of(found, found.own));
    advice =
        is_better ? export_line(lead.conf) : "Nothing is gained. Leave out --conf to search the settings.";
  } else {
    title = fmt::format("no setting helps. As it is set, PyTorch {}", summary_of(found, found.own));
    if (found.own.fits) title += fmt::format(", for {} live", amount_text(live));
    if (!lead.fits && lead.smallest_limit < found.own.smallest_limit / 50 * 49)
      title += fmt::format("; with {} it would need {}", lead.conf, amount_text(lead.smallest_limit));
    advice = (found.own.fits ? "Nothing, unless you need a lower peak. " : "") + peak_lines_text(found);
  }
  table lines;
  lines.add("What to do", advice);
  lines.add("Evidence", trust_text(found));
  if (const std::optional<diagnosis>& failure = found.answer.diagnosis) {
    const refusal& at = failure->failure;
    const bool has_event = found.agreement && at.line > 0;
    const std::string place =
        fmt::format("{} {}", has_event ? "event" : "step", has_event ? at.line : at.number);
    lines.add("Cause", found.limit > 0 && live > found.limit
                           ? fmt::format("its live peak of {} is over the limit. With {}, it runs out at {}.",
                                         amount_text(live), found.asked.conf, place)
                           : fmt::format("with {}, at {}, {}; {}", found.asked.conf, place,
                                         failure_sentence(*failure), failure->advice.cause));
  }
  content.insert(
      content.end(),
      {heading{2, fmt::format("Predicted{}: {}", is_approximate(found) ? ", approximately" : "", title)},
       lines});
}

table settings_table(const what_if& found) {
  table made{{"Setting (predicted)", "Peak reserve", "Retries", "Smallest limit"}};
  if (found.limit != 0) made.columns.push_back("Under " + amount_text(found.limit));
  std::vector<setting_outcome> all = found.settings;
  if (all.empty())
    all = found.asked.conf == found.own.conf ? std::vector{found.own} : std::vector{found.asked, found.own};
  for (const setting_outcome& each : all) {
    const std::string low = amount_text(each.lowest_peak_reserved), high = amount_text(each.peak_reserved);
    made.rows.push_back({{each.conf + (each.conf == found.own.conf ? " (as it is set)" : "")},
                         {low == high ? high : fmt::format("{} to {}", low, high)},
                         {std::to_string(each.retries)},
                         {each.smallest_limit > 0 ? amount_text(each.smallest_limit) : "none"}});
    if (found.limit != 0)
      made.rows.back().push_back({outcome_words(found, each), each.fits ? tone::good : tone::bad});
  }
  return made;
}

std::vector<std::string> notes_on(const what_if& found) {
  std::vector<std::string> notes = found.input.notes;
  if (found.limit_is_recorded && found.input.history->room_below > found.limit)
    notes.push_back(fmt::format(
        "Its refusals show only that it had between {} and {}. The lower is taken; --limit gives another.",
        amount_text(found.limit), amount_text(found.input.history->room_below)));
  else if (found.limit_is_recorded)
    notes.emplace_back("The limit is the room that it had; --limit gives another.");
  if (ends_in_failure(found))
    notes.emplace_back("The history ends at its failure. The rest of the job may need more.");
  return notes;
}

}  // namespace

document what_if_document(const what_if& found) {
  const long long live = live_peak_of(found);
  if (found.lacks_history()) {
    table lines;
    lines.add("What to do",
              "Call torch.cuda.memory._record_memory_history() at the job's start, or run it under cumemlab "
              "explain --record.");
    lines.add("Evidence",
              fmt::format("It shows one moment, with {} live and {} reserved. The peak may be far higher.",
                          amount_text(live), amount_text(found.input.pytorch->peak_reserved)));
    return {
        heading{
            2,
            "Nothing can be predicted, not even approximately: the snapshot has no history of allocations"},
        lines};
  }
  document content;
  add_verdict(content, found, live);
  content.emplace_back(settings_table(found));
  std::vector<std::string> notes = notes_on(found);
  notes.insert(notes.begin(), fmt::format("The live peak is {}, which no setting can beat. A card also needs "
                                          "room for the context and libraries.",
                                          amount_text(live)));
  if (!found.settings.empty() && found.settings.front().fits && !found.own.fits)
    notes.emplace_back("The exit code is for its settings as they are. With --conf, it is for those.");
  content.emplace_back(bullets{notes});
  return content;
}

std::string what_if_json(const std::string& file, const what_if& found) {
  json whole = json::parse(replay_json({file, found.input, found.answer}));
  whole["allocator"] = "pytorch";
  whole["conf"] = found.asked.conf;
  whole["retries"] = found.asked.retries;
  if (!found.settings.empty())
    whole["helps"] = !found.lacks_history() && gains(found.settings.front(), found.own);
  whole["is_limited"] = found.limit > 0;
  whole["approximate"] = is_approximate(found);
  whole["agreement"] =
      found.agreement ? json{{"blocks", found.agreement->blocks}, {"reproduced", found.agreement->reproduced}}
                      : json();
  whole["notes"] = notes_on(found);
  for (const setting_outcome& each : found.settings) {
    whole["settings"].push_back({{"conf", each.conf},
                                 {"peak_reserved", each.peak_reserved},
                                 {"lowest_peak_reserved", each.lowest_peak_reserved},
                                 {"retries", each.retries},
                                 {"smallest_limit", known(each.smallest_limit)},
                                 {"fits", each.fits}});
  }
  return to_text(whole);
}

}  // namespace cumemlab
