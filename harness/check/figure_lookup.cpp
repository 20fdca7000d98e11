#include <algorithm>

#include "check/judge.hpp"

namespace cumemlab {

bool is_nearer(const recorded_driver& a, const recorded_driver& b, const driver_version& driver) {
  if (a.version == b.version) return !a.user_mode_only && b.user_mode_only;
  if ((a.version <= driver) != (b.version <= driver)) return a.version <= driver;
  return a.version <= driver ? a.version > b.version : a.version < b.version;
}

figure_match find_figure(const std::vector<figure>& figures, const environment& environment) {
  const driver_version& driver = environment.driver;
  const auto in_range = [&](const figure& each) {
    return each.terms.scope.covers(environment, each.terms.is_ceiling) && each.terms.drivers.contains(driver);
  };
  const auto first_in_range = std::ranges::find_if(figures, in_range);
  const bool any_in_range = first_in_range != figures.end();

  figure_match match{any_in_range ? &*first_in_range : nullptr};
  for (const figure& each : figures) {
    if (any_in_range ? !in_range(each) : !each.terms.scope.covers(environment, each.terms.is_ceiling))
      continue;
    for (const recorded_driver& recorded : each.terms.recorded_on) {
      if (!match.reference || is_nearer(recorded, *match.reference, driver)) match = {&each, recorded};
    }
  }
  // That a later driver broke with a behaviour says nothing about this one.
  if (match.figure != nullptr && match.figure->terms.overrides_behaviour && !any_in_range &&
      match.reference->version > driver) {
    return {};
  }
  return match;
}

std::string why_unrecorded(const std::vector<figure>& figures, const environment& environment) {
  if (figures.empty()) return "no value has been recorded for this reading";
  const auto found =
      std::ranges::find(figures, environment.gpu, [](const figure& each) { return each.terms.scope.gpu; });
  if (found == figures.end()) return "no value has been recorded on this GPU";
  const figure_scope& scope = found->terms.scope;
  std::vector<std::string> causes;
  for (const auto& [key, version] : scope.versions) {
    if (const std::string used = library_version(environment, key); used != version)
      causes.push_back(library_label(key) + " " + used);
  }
  if (scope.mig != environment.mig) causes.emplace_back("this MIG state");
  if (scope.mps != environment.mps) causes.emplace_back("this MPS state");
  if (scope.variables != environment.variables) causes.emplace_back("these environment variables");
  if (causes.empty()) causes.push_back("driver " + environment.driver.text);
  return "no value has been recorded with " + joined(causes, " and ");
}

std::string reference_note(const recorded_driver& reference, const environment& environment) {
  if (reference.version != environment.driver) {
    return fmt::format("driver {} has not been recorded, so it was judged against {}, the nearest {} one",
                       environment.driver.text, to_string(reference),
                       reference.version < environment.driver ? "earlier" : "later");
  }
  if (reference.user_mode_only && !environment.user_mode_only) {
    return fmt::format(
        "this driver is fully installed, and was judged against a user-mode-only recording of {}",
        reference.version.text);
  }
  return "";
}

}  // namespace cumemlab
