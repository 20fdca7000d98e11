// A workload is accepted as a ceiling: one for each kind of GPU, whatever its driver and libraries.

#include <algorithm>

#include "accept/accept.hpp"
#include "compare/compare.hpp"
#include "corpus/workload.hpp"

namespace cumemlab {
namespace {

constexpr const char* default_reason = "a real program's memory varies from run to run";

// The highest of each size, over the repetitions of all these results.
std::map<std::string, std::int64_t> highest_readings(const std::vector<const result*>& results) {
  std::map<std::string, std::int64_t> highest;
  for (const result* each : results) {
    for (const samples& seen : samples_of(each->experiment.cases.at(0))) {
      if (!workload::decides(seen.name) || seen.unit == unit::outcome) continue;
      highest[seen.name] =
          std::max(highest[seen.name], std::get<std::int64_t>(std::ranges::max(seen.values)));
    }
  }
  return highest;
}

std::int64_t margin_for(const std::string& reading, std::int64_t highest, const ceiling_terms& terms) {
  constexpr std::int64_t step = meter_step_bytes;
  if (reading == workload::retries) return workload::usual_spread(reading, highest);
  if (terms.margin) return *terms.margin;
  const double bytes = terms.margin_share ? *terms.margin_share * static_cast<double>(highest)
                                          : 2 * static_cast<double>(workload::usual_spread(reading, highest));
  return (static_cast<std::int64_t>(bytes) + step - 1) / step * step;
}

}  // namespace

std::vector<ceiling_change> set_ceilings(expectations& expected, const std::vector<const result*>& results,
                                         const ceiling_terms& terms) {
  const environment& where = results.front()->environment;
  const bool has_terms = terms.margin || terms.margin_share || !terms.reason.empty();
  std::vector<ceiling_change> changes;
  expected.is_workload = true;
  for (const auto& [reading, highest] : highest_readings(results)) {
    const bool is_size = reading != workload::retries;
    figure made{.terms = {.scope = {.gpu = where.gpu, .mig = where.mig},
                          .tolerance = stated_value{margin_for(reading, highest, terms), is_size},
                          .reason = terms.reason.empty() ? default_reason : terms.reason,
                          .is_ceiling = true},
                .value = {highest, is_size}};
    std::vector<figure>& figures = expected.figures[workload::case_name][reading];
    const auto old = std::ranges::find_if(
        figures, [&](const figure& each) { return each.terms.scope.covers(where, true); });
    const unit kind = is_size ? unit::bytes : unit::count;
    std::string was = "none";
    if (old != figures.end()) {
      // It stays while the result is within its margin on either side.
      const double distance = std::abs(number_or_zero(old->value.value) - static_cast<double>(highest));
      if (has_terms ? *old == made : distance <= old->terms.margin()) continue;
      if (terms.reason.empty() && !old->terms.reason.empty()) made.terms.reason = old->terms.reason;
      was = to_string(old->as_condition(kind));
      figures.erase(old);
    }
    changes.push_back({expected.experiment, where.gpu, reading, was, to_string(made.as_condition(kind))});
    figures.push_back(made);
  }
  return changes;
}

}  // namespace cumemlab
