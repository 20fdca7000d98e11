#include "command/budget.hpp"

#include "accounting/need.hpp"
#include "corpus/value.hpp"
#include "support/console.hpp"

namespace cumemlab {

std::optional<memory_budget> budget_options::parsed() const {
  if (size.empty()) return std::nullopt;
  return memory_budget{parsed_at("--budget", size, parse_amount),
                       parsed_at("--budget-on", on, parse_enum<budget_figure>)};
}

std::int64_t highest_figure(const saved_run& run, budget_figure which) {
  std::int64_t highest = 0;
  for (const auto& [process, device, peak, end] : all_on_gpus(run))
    highest = std::max(highest,
                       which == budget_figure::peak ? peak->ledger.meter : need_of(*process, device).bytes);
  return highest;
}

std::string state_words(run_state state) {
  return std::array{"", "the program was killed, or is still running on another machine",
                    "the program is still running", "the program failed"}
      .at(static_cast<std::size_t>(state));
}

exit_code judge_budget(const saved_run& run, const std::optional<memory_budget>& budget, bool is_strict) {
  if (!budget && !is_strict) return exit_unchanged;
  const explain::snapshot* peak = highest_peak(run).second;
  if (budget && highest_figure(run, budget->on) > budget->bytes) return exit_changed;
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
