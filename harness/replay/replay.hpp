#pragma once

#include "replay/diagnosis.hpp"
#include "replay/readers.hpp"
#include "support/document.hpp"

namespace cumemlab {

CUMEMLAB_NAMED_ENUM(pace, idle, busy)

// One driver's playing of a scenario, or the model's.
struct replay_run {
  cumemlab::playback playback;
  playback_summary summary = summarize(playback);
  std::optional<disagreement> from_prediction;  // The prediction comes first in it.
  std::optional<disagreement> from_first_driver;
};

// Everything about a scenario at one pace.
struct replay_answer {
  cumemlab::pace pace = pace::idle;
  cumemlab::scenario scenario;
  bool card_is_limit = false;  // The scenario's limit is what the card had free.
  std::vector<replay_run> runs;
  std::size_t leading = 0;  // The first run with a failure, if any has one.
  std::optional<cumemlab::diagnosis> diagnosis;
  std::string not_played_because;  // For a prediction where a measurement was asked for.

  const replay_run& lead() const { return runs[leading]; }
  bool drivers_differ() const {
    return std::ranges::any_of(runs,
                               [](const replay_run& each) { return each.from_first_driver.has_value(); });
  }
};

struct replay_setup {
  const installation& installed;
  std::vector<target> targets;  // Empty to predict.
  long long allowed = default_allowance;
};

// Throws input_error if the scenario is predicted to take more than that.
void require_allowed(const scenario& played, long long allowed);

// Throws input_error and measurement_error.
replay_answer answer_for(const scenario& played, pace pace, const replay_setup& setup, bool with_diagnosis);

struct replay_outcome {
  std::string file;
  const replay_input& input;
  replay_answer asked;
  std::optional<replay_answer> other;  // For a trace: at the other pace.
};

// Why a prediction for this scenario deserves less trust; empty if it does not.
std::string doubt_about(const scenario& played);

// What happened, in a sentence each.
std::string failure_sentence(const diagnosis& found);
std::string advice_sentence(const diagnosis& found);
table remedy_table(const diagnosis& found);

document replay_document(const replay_outcome& outcome);
void print_replay_csv(const replay_answer& answer);
// With a `conf`, the pool stands for PyTorch's backend:cudaMallocAsync.
std::string replay_json(const replay_outcome& outcome, const std::string& conf = "");

constexpr const char* pool_figure = "pool.png";
// Writes it, and the same as SVG. Throws drawing_unavailable.
void draw_pool(const installation& installed, const replay_answer& answer, const fs::path& folder);

}  // namespace cumemlab
