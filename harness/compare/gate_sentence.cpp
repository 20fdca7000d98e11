// The line that explains the exit code of `compare`.

#include "compare/upgrade_verdict.hpp"

namespace cumemlab {
namespace {

std::string rule_of(const gate& chosen) {
  return fmt::format("It allows no {}{}.", chosen.only_worse ? "change for the worse" : "difference",
                     chosen.tolerance ? fmt::format(", except up to {} in a size",
                                                    to_string(value{*chosen.tolerance}, unit::bytes))
                                      : "");
}

std::string options_of(const gate& chosen) {
  std::string size = format_size(chosen.tolerance.value_or(0));
  std::erase(size, ' ');
  return "--fail-on worse --tolerate " + size;
}

}  // namespace

std::string gate_sentence(const comparison& compared, const upgrade_verdict& verdict) {
  const gate& chosen = compared.gate;
  const exit_code code = exit_code_for(compared);
  comparison lenient = compared;
  lenient.gate = {true, chosen.tolerance.value_or(small_harm_bytes), chosen.strict};
  if (code == exit_unchanged) {
    return verdict.advises_against ? only_what_was_measured
                                   : "Exit code 0: the gate passes. " + rule_of(chosen);
  }
  if (!verdict.advises_against) {
    return fmt::format("{} For a gate that follows it: {}", only_a_difference, options_of(lenient.gate));
  }
  const std::string fails = fmt::format("Exit code {}: the gate fails. ", static_cast<int>(code));
  if (code == exit_not_measured) return fails + "Not everything was measured.";
  if (verdict.obstacle == nullptr)
    return fails +
           (peers_differ(compared) ? "Runs in the same environment differ." : "Not everything was measured.");
  if (verdict.obstacle->direction == direction::unranked)
    return fails + "A change that nobody has ranked may be for the worse.";
  if (verdict.obstacle->kind == difference_kind::only_before)
    return fails + "A reading is no longer measured.";
  return fails + rule_of(chosen) +
         (exit_code_for(lenient) == exit_unchanged ? " To let small costs pass: " + options_of(lenient.gate)
                                                   : "");
}

}  // namespace cumemlab
