#include "command/budget.hpp"

#include "support/console.hpp"

namespace cumemlab {

std::string state_words(run_state state) {
  return std::array{"", "the program was killed, or is still running on another machine",
                    "the program is still running", "the program failed"}
      .at(static_cast<std::size_t>(state));
}

exit_code judge_budget(const saved_run& run, const std::optional<std::int64_t>& budget, bool is_strict) {
  if (!budget && !is_strict) return exit_unchanged;
  const explain::snapshot* peak = highest_peak(run).second;
  if (budget && peak != nullptr && peak->ledger.meter > *budget) return exit_changed;
  if (!run.gaps.empty()) {
    tell(fmt::format("cumemlab: {}, as a ledger is missing or incomplete: {}.",
                     budget ? "the budget could not be checked" : "--strict fails", run.gaps.front().reason));
    return exit_not_measured;
  }
  const std::string doubt = run.state != run_state::succeeded
                                ? state_words(run.state) + ", so it may need more than it has held"
                            : peak == nullptr ? "the program held no GPU memory"
                                              : "";
  if (doubt.empty()) return exit_unchanged;
  tell(is_strict ? fmt::format("cumemlab: --strict fails: {}.", doubt)
                 : fmt::format("cumemlab: the budget is met, but {}. --strict would make this exit with 3.",
                               doubt));
  return is_strict ? exit_not_measured : exit_unchanged;
}

}  // namespace cumemlab
