#include "replay/replay.hpp"
#include "support/console.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

json failure_json(const diagnosis& found) {
  json remedies = json::array();
  for (const remedy_trial& each : found.remedies) {
    remedies.push_back({{"remedy", to_string(each.kind)},
                        {"works", each.works},
                        {"later_failure", known(each.later_failure)},
                        {"basis", each.basis}});
  }
  const refusal& failure = found.failure;
  return {{"step", failure.number},
          {"line", known(failure.line)},
          {"name", failure.name},
          {"bytes", failure.bytes},
          {"cause", to_string(found.cause)},
          {"live", failure.live},
          {"reserved", failure.reserved},
          {"pending", found.pending},
          {"largest_hole", found.largest_hole},
          {"remedies", remedies},
          {"smallest_limit", known(found.smallest_limit)},
          {"smallest_limit_basis", found.smallest_limit_basis}};
}

json step_of(const std::optional<disagreement>& at) { return at ? json(at->number) : json(); }

json answer_json(const replay_answer& answer) {
  const playback_summary& summary = answer.lead().summary;
  json drivers = json::array();
  for (const replay_run& each : answer.runs) {
    if (each.playback.gpu == nullptr) continue;
    const environment& where = each.playback.gpu->environment;
    drivers.push_back({{"gpu", where.gpu},
                       {"driver", where.driver.text},
                       {"user_mode_only", where.user_mode_only},
                       {"peak_reserved", each.summary.peak_reserved},
                       {"failures", each.summary.failures},
                       {"parts_from_prediction_at", step_of(each.from_prediction)},
                       {"parts_from_first_driver_at", step_of(each.from_first_driver)}});
  }
  return {{"pace", to_string(answer.pace)},
          {"basis", answer.lead().playback.basis()},
          {"limit", known(answer.scenario.pool.limit)},
          {"steps", summary.steps},
          {"peak_live", summary.peak_live},
          {"peak_reserved", summary.peak_reserved},
          {"failures", summary.failures},
          {"first_failure", answer.diagnosis ? failure_json(*answer.diagnosis) : json()},
          {"drivers", drivers}};
}

}  // namespace

std::string replay_json(const replay_outcome& outcome, const std::string& conf) {
  json whole{{"file", outcome.file}, {"kind", to_string(outcome.input.kind)}};
  whole.update(answer_json(outcome.asked));
  whole["other_pace"] = outcome.other ? answer_json(*outcome.other) : json();
  whole["program_failed_at"] = known(outcome.input.first_refused_line);
  const std::optional<pytorch_facts>& pytorch = outcome.input.pytorch;
  whole["pytorch"] =
      pytorch ? json{{"device", pytorch->device}, {"peak_reserved", pytorch->peak_reserved}} : json();
  whole["notes"] = outcome.input.notes;
  if (const std::string doubt = doubt_about(outcome.asked.scenario); !doubt.empty())
    whole["notes"].push_back(doubt);
  // A pool does not retry, and no snapshot's addresses check it.
  if (!conf.empty())
    whole.update({{"allocator", "pytorch"}, {"conf", conf}, {"retries", 0}, {"agreement", nullptr}});
  return to_text(whole);
}

void print_replay_csv(const replay_answer& answer) {
  std::string text = "step,line,op,name,bytes,outcome,offset,reserved,used,basis,stream,driver\n";
  std::vector<std::string> streams{""};
  for (const std::string& each : answer.scenario.streams) streams.push_back(csv_field(each));
  for (const replay_run& run : answer.runs) {
    const std::string basis = run.playback.basis();
    const std::string driver =
        run.playback.gpu == nullptr ? "" : csv_field(run.playback.gpu->environment.driver.text);
    run.playback.for_each(
        [&](long long number, const scenario_step& taken, const probe::step_result& result) {
          const auto word = [&](std::string_view field) { (text += field) += ','; };
          const auto whole = [&](long long field, bool has = true) {
            word(has ? fmt::format_int(field).c_str() : "");
          };
          whole(number);
          whole(taken.line, taken.line > 0);
          word(operation_names[static_cast<int>(taken.op)]);
          word(csv_field(taken.name));
          whole(taken.bytes, taken.op <= operation::free);
          word(probe::is_refused(taken, result) ? "out_of_memory" : "succeeded");
          whole(result.offset, result.offset != probe::no_offset);
          whole(result.reserved);
          whole(result.used);
          word(basis);
          word(streams[taken.op == operation::trim ? 0 : taken.stream + 1]);
          (text += driver) += '\n';
          if (text.size() > 1 << 16) print(std::exchange(text, {}));
          return true;
        });
  }
  print(text);
}

}  // namespace cumemlab
