#pragma once

#include "replay/scenario.hpp"
#include "run/target.hpp"

namespace cumemlab {

// A replay may take 4 GiB unasked, of which this leaves 576 MiB for the context.
constexpr long long default_allowance = 3520LL << 20;

// Steps count from 1. Returns whether to go on.
using result_sink = std::function<bool(long long number, const scenario_step&, const probe::step_result&)>;

// A scenario's steps with what came of each.
struct playback {
  const target* gpu = nullptr;  // Null for a prediction.
  long long device_free = 0;    // Before the first step.
  std::function<void(const result_sink&)> for_each;

  std::string basis() const { return gpu == nullptr ? "predicted" : "measured"; }
};

playback predict(const scenario& played);

std::unique_ptr<allocator_model> model_after(const scenario& played, long long steps);
// The most memory that the pool is predicted to take.
long long memory_needed(const scenario& played);

// Makes the real calls. Throws input_error if the pool grows past `allowed`, and measurement_error.
playback measure(const scenario& played, const installation& installed, const target& gpu, long long allowed);

struct refusal {
  long long number = 0;
  long long line = 0;
  std::string name;
  int stream = 0;
  long long bytes = 0;
  long long live = 0;  // Just before it, as is `reserved`.
  long long reserved = 0;
};

struct playback_summary {
  long long steps = 0;
  long long peak_live = 0;
  long long peak_reserved = 0;
  long long failures = 0;
  std::optional<refusal> first_failure;
};

playback_summary summarize(const playback& played, bool stop_at_failure = false);

// The first step at which two playbacks of one scenario differ.
struct disagreement {
  long long number = 0;
  std::string step;
  std::string first, second;  // What each made of it.
};

// `second` is held in memory, as a measurement is anyway.
std::optional<disagreement> first_disagreement(const scenario& played, const playback& first,
                                               const playback& second);

}  // namespace cumemlab
