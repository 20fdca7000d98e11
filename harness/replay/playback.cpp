#include "replay/playback.hpp"

#include <fstream>
#include <memory>

#include "corpus/value.hpp"
#include "replay/pool_model.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

std::string result_text(const probe::step& taken, const probe::step_result& result) {
  const std::string place = probe::is_refused(taken, result) ? "out of memory, "
                            : result.offset == probe::no_offset
                                ? ""
                                : fmt::format("at offset {}, ", format_size(result.offset));
  return fmt::format("{}{} reserved, {} used", place, format_size(result.reserved), format_size(result.used));
}

}  // namespace

std::unique_ptr<allocator_model> make_model(const model_maker& maker, const probe::pool_settings& settings) {
  return maker ? maker(settings) : std::make_unique<pool_model>(settings);
}

playback predict(const scenario& played) {
  return {.for_each = [played](const result_sink& sink) {
    const std::unique_ptr<allocator_model> model = make_model(played.model, played.pool);
    long long number = 0;
    played.for_each([&](const scenario_step& next) { return sink(++number, next, model->take(next)); });
  }};
}

std::unique_ptr<allocator_model> model_after(const scenario& played, long long steps) {
  std::unique_ptr<allocator_model> model = make_model(played.model, played.pool);
  played.for_each([&](const scenario_step& next) {
    if (steps-- == 0) return false;
    model->take(next);
    return true;
  });
  return model;
}

long long memory_needed(const scenario& played) { return model_after(played, LLONG_MAX)->high_water(); }

playback measure(const scenario& played, const installation& installed, const target& gpu,
                 long long allowed) {
  const temporary_folder scratch;
  std::ofstream steps(scratch.path() / "steps", std::ios::binary);
  std::size_t count = 0;
  played.for_each([&](const probe::step& next) {
    ++count;
    return steps.write(reinterpret_cast<const char*>(&next), sizeof next).good();
  });
  if (!steps.flush()) throw measurement_error(fmt::format("cannot write to {}", scratch.path().string()));

  process_request request{
      {installed.player(), scratch.path() / "steps", scratch.path() / "results",
       std::to_string(played.pool.limit), std::to_string(played.pool.keep), std::to_string(allowed)},
      gpu.variables,
      gpu.time_limit + std::chrono::milliseconds(20) * count};
  // A stream that shares a hardware queue with a busy one stands still too.
  request.variables["CUDA_DEVICE_MAX_CONNECTIONS"] = "32";
  const process_outcome outcome = run_process(request);
  if (outcome.errors.find(" ran out at step ") != std::string::npos) {
    throw measurement_error(
        fmt::format("{}, so the frees were no longer pending. One call took a second, the launch queue was "
                    "full, or a stream "
                    "stayed busy for five minutes; --model has no such limits",
                    trimmed(outcome.errors)));
  }
  if (!outcome.succeeded()) throw measurement_error("the player " + describe_end(outcome));

  const auto results = std::make_shared<std::vector<probe::step_result>>();
  std::ifstream file(scratch.path() / "results", std::ios::binary);
  for (probe::step_result next; file.read(reinterpret_cast<char*>(&next), sizeof next);)
    results->push_back(next);
  if (!results->empty() && results->back().reserved > allowed) {
    throw input_error(
        fmt::format("at step {} the pool grew to {}, against the prediction; more than 4 GiB takes --opt-in",
                    results->size(), rounded_size(results->back().reserved)));
  }
  if (results->size() != count)
    throw measurement_error(fmt::format("the player gave {} results for {} steps", results->size(), count));
  return {&gpu, parse_size(outcome.output), [played, results](const result_sink& sink) {
            long long number = 0;
            played.for_each([&](const scenario_step& next) {
              ++number;
              return sink(number, next, (*results)[number - 1]);
            });
          }};
}

playback_summary summarize(const playback& played, bool stop_at_failure) {
  playback_summary summary;
  long long live = 0;
  long long reserved = 0;
  played.for_each([&](long long number, const scenario_step& taken, const probe::step_result& result) {
    if (probe::is_refused(taken, result) && ++summary.failures == 1)
      summary.first_failure = {number, taken.line, std::string(taken.name), taken.stream, taken.bytes,
                               live,   reserved};
    if (result.offset != probe::no_offset) live += taken.op == operation::alloc ? taken.bytes : -taken.bytes;
    reserved = result.reserved;
    summary.steps = number;
    summary.peak_live = std::max(summary.peak_live, live);
    summary.peak_reserved = std::max(summary.peak_reserved, reserved);
    return !stop_at_failure || summary.failures == 0;
  });
  return summary;
}

std::optional<disagreement> first_disagreement(const scenario& played, const playback& first,
                                               const playback& second) {
  std::vector<probe::step_result> others;
  second.for_each(
      [&](long long /*number*/, const scenario_step& /*taken*/, const probe::step_result& result) {
        others.push_back(result);
        return true;
      });
  std::optional<disagreement> found;
  first.for_each([&](long long number, const scenario_step& taken, const probe::step_result& result) {
    const probe::step_result& other = others.at(number - 1);
    if (std::tie(result.offset, result.reserved, result.used) !=
        std::tie(other.offset, other.reserved, other.used))
      found = {number, to_string(taken, played), result_text(taken, result), result_text(taken, other)};
    return !found;
  });
  return found;
}

}  // namespace cumemlab
