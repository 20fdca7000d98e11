#include "replay/replay.hpp"

#include "corpus/value.hpp"

namespace cumemlab {

void require_allowed(const scenario& played, long long allowed) {
  const long long needed = allowed == LLONG_MAX ? 0 : memory_needed(played);
  if (needed <= allowed) return;
  throw input_error(fmt::format(
      "this replay would take {} of the GPU besides its context, and more than 4 GiB in all takes --opt-in. "
      "--model predicts it with no GPU",
      rounded_size(needed)));
}

replay_answer answer_for(const scenario& played, pace pace, const replay_setup& setup, bool with_diagnosis) {
  replay_answer answer{pace, played};
  for (const target& gpu : setup.targets)
    answer.runs.push_back({measure(played, setup.installed, gpu, setup.allowed)});
  if (setup.targets.empty()) answer.runs.push_back({predict(played)});
  const auto failing =
      std::ranges::find_if(answer.runs, [](const replay_run& each) { return each.summary.failures > 0; });
  if (failing != answer.runs.end()) answer.leading = failing - answer.runs.begin();
  const replay_run& lead = answer.lead();

  const long long card = lead.playback.device_free / chunk_bytes * chunk_bytes;
  answer.card_is_limit = lead.playback.gpu != nullptr && lead.summary.failures > 0 &&
                         (played.pool.limit == 0 || played.pool.limit > card);
  if (answer.card_is_limit && setup.allowed != LLONG_MAX) {
    throw measurement_error(
        fmt::format("step {} failed with only {} of the GPU free; replay it on an idle one, or with --model",
                    lead.summary.first_failure->number, rounded_size(lead.playback.device_free)));
  }
  if (answer.card_is_limit) answer.scenario.pool.limit = std::max(card, chunk_bytes);
  for (replay_run& each : answer.runs) {
    if (each.playback.gpu != nullptr)
      each.from_prediction = first_disagreement(played, predict(answer.scenario), each.playback);
    if (&each != &answer.runs.front())
      each.from_first_driver = first_disagreement(played, answer.runs.front().playback, each.playback);
  }
  if (!with_diagnosis || !lead.summary.first_failure) return answer;
  if (answer.scenario.pool.limit == 0)
    throw input_error("the requests add up to more than any pool can address");

  const auto play = [&](const scenario& variant) {
    const bool fits = lead.playback.gpu != nullptr && memory_needed(variant) <= std::min(setup.allowed, card);
    return fits ? measure(variant, setup.installed, *lead.playback.gpu, setup.allowed) : predict(variant);
  };
  answer.diagnosis =
      diagnose(answer.scenario, *lead.summary.first_failure, play, load_advice_book(setup.installed));
  return answer;
}

}  // namespace cumemlab
