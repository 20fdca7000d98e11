#include <algorithm>

#include "compare/compare.hpp"
#include "corpus/workload.hpp"

namespace cumemlab {
namespace {

// A row that a repetition lacks held nothing.
std::vector<value> values_of(const experiment_case& each, const std::string& name) {
  std::vector<value> values;
  for (const repetition& run : each.repetitions) {
    const reading* found = find_named(run.readings, name);
    if (found != nullptr || base_name(name) == workload::row)
      values.insert(values.end(), run.copies, found != nullptr ? found->value : value{std::int64_t{0}});
  }
  return values;
}

double spread_of(const std::vector<value>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  return number_or_zero(most) - number_or_zero(least);
}

// A regression that strikes only some runs widens the spread, which must not excuse it. 0 if there is none.
double rise_of_highest(const difference& found) {
  const double before = number_or_zero(std::ranges::max(found.old_values));
  const double rise = number_or_zero(std::ranges::max(found.new_values)) - before;
  return rise > std::max(spread_of(found.old_values), before / 10) ? rise : 0;
}

bool was_stopped(const std::vector<value>& outcomes) {
  return std::ranges::count(outcomes, value{workload::stopped}) > 0;
}

// The higher, the worse. A word that is not known counts as a failure.
std::size_t worst_rank(const std::vector<value>& outcomes) {
  std::size_t worst = outcomes.empty() ? 1 : 0;
  for (const value& each : outcomes)
    worst = std::max(worst, workload::outcome_ranks().rank_of(plain_text(each)).value_or(1));
  return worst;
}

difference reading_of(difference about, const samples& named, const experiment_case& before,
                      const experiment_case& after) {
  about.reading = named.name;
  about.unit = named.unit;
  about.old_values = values_of(before, named.name);
  about.new_values = values_of(after, named.name);
  return about;
}

}  // namespace

void compare_workload(const difference& about, const experiment_case& before, const experiment_case& after,
                      series_comparison& into) {
  difference outcome = reading_of(about, {workload::outcome, unit::outcome}, before, after);
  const std::size_t old_rank = worst_rank(outcome.old_values), new_rank = worst_rank(outcome.new_values);
  const auto give_up = [&](const std::string& why) {
    difference& found = into.differences.emplace_back(about);
    found.kind = difference_kind::not_comparable;
    found.detail = why;
  };
  if (old_rank == new_rank && old_rank > 0)
    return give_up(fmt::format("it {} on both sides", old_rank == 1 ? "failed" : "ran out of memory"));
  if (old_rank + new_rank == 0 && was_stopped(outcome.new_values) && !was_stopped(outcome.old_values))
    return give_up("it had finished before, and now ran until it was stopped");
  ++into.readings_compared[about.experiment];
  outcome.direction = new_rank > old_rank ? direction::worse : direction::better;
  if (old_rank != new_rank) into.differences.push_back(outcome);

  // Where a framework was not asked, `needed` is only the peak.
  const bool is_split_alike =
      values_of(before, workload::tensors).empty() == values_of(after, workload::tensors).empty();
  std::vector<samples> all = samples_of(before);
  std::ranges::copy_if(samples_of(after), std::back_inserter(all), [first = all](const samples& each) {
    return find_named(first, each.name) == nullptr;
  });
  for (const samples& named : all) {
    difference found = reading_of(about, named, before, after);
    if (named.unit == unit::outcome || found.old_values.empty() || found.new_values.empty()) continue;
    ++into.readings_compared[about.experiment];
    const double old_one = number_or_zero(median(found.old_values));
    double change = number_or_zero(median(found.new_values)) - old_one;
    if (std::abs(change) <= std::max(spread_of(found.old_values), spread_of(found.new_values)))
      change = named.unit == unit::bytes ? rise_of_highest(found) : 0;
    if (change == 0) continue;
    const bool may_be_noise = std::min(found.old_values.size(), found.new_values.size()) < 2 &&
                              std::abs(change) <= static_cast<double>(workload::usual_spread(
                                                      named.name, static_cast<std::int64_t>(old_one)));
    // A run that died stopped short of what it would have taken.
    found.is_minor = !workload::decides(named.name) || may_be_noise || old_rank != new_rank ||
                     (named.name == workload::needed && !is_split_alike);
    found.direction = found.is_minor ? direction::neutral : change > 0 ? direction::worse : direction::better;
    into.differences.push_back(found);
  }
}

}  // namespace cumemlab
