#include "check/judgement.hpp"

namespace cumemlab {

void verdict_counts::add(const judgement& judged, std::size_t times) {
  for (const finding& each : judged.findings) counts.at(static_cast<std::size_t>(each.verdict)) += times;
}

verdict verdict_counts::worst() const {
  std::size_t place = counts.size() - 1;
  while (place > 0 && counts.at(place) == 0) --place;
  return static_cast<verdict>(place);
}

verdict_counts count_verdicts(const judgement& judged) {
  verdict_counts counts;
  counts.add(judged);
  return counts;
}

verdict_counts count_verdicts(const std::vector<judgement>& judgements) {
  verdict_counts counts;
  for (const judgement& judged : judgements) counts.add(judged, 1 + judged.result->duplicates.size());
  return counts;
}

exit_code exit_code_for(const verdict_counts& counts, bool strict) {
  const verdict worst = counts.worst();
  if (!is_conclusive(worst)) return exit_not_measured;
  return worst == verdict::changed || (strict && worst == verdict::unrecorded) ? exit_changed
                                                                               : exit_unchanged;
}

}  // namespace cumemlab
