#pragma once

#include <set>

#include "check/judgement.hpp"
#include "corpus/expectations.hpp"

namespace cumemlab {

// What one result adds to the expectations.
struct accepted_result {
  const cumemlab::result* result = nullptr;
  std::vector<finding> changed;
  std::size_t added = 0;      // Readings that had no figure.
  std::size_t confirmed = 0;  // Figures that now count this driver among those they were recorded on.
};

struct ceiling_terms {
  std::optional<std::int64_t> margin;
  std::optional<double> margin_share;
  std::string reason;
};

struct ceiling_change {
  std::string workload, gpu, reading, was, becomes;
};

// For a workload's sound results from one kind of GPU.
std::vector<ceiling_change> set_ceilings(expectations& expected, const std::vector<const result*>& results,
                                         const ceiling_terms& terms);

struct acceptance {
  std::vector<ceiling_change> ceilings;
  std::vector<accepted_result> results;  // Only those that change something.
  expectations_by_name updated;          // Likewise.
  bool changes_behaviour = false;
  std::vector<std::string> left_out;  // What failed or is inconclusive.
};

// Gives each result's experiment expectations, of no older revision than the result. The behaviours carry
// over; the figures stay with their revision. Returns the names of those that were raised.
std::set<std::string> adopt_revisions(expectations_by_name& expected, const std::vector<result>& results,
                                      const fs::path& folder);

// Writes nothing. Throws measurement_error if every case was skipped, and input_error
// for results that disagree with each other.
acceptance plan_acceptance(const std::vector<judgement>& judgements, const ceiling_terms& terms = {});

// Makes one reading's figures say `observed.value` for this environment's driver, and leaves what they say
// of every other recorded driver as it was. A range is split only where the value changes.
// `observed.terms` gives the scope for a new figure, and whether the value breaks a behaviour.
void update_figures(std::vector<figure>& figures, const environment& environment, const figure& observed);

}  // namespace cumemlab
