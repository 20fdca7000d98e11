#pragma once

#include <array>

#include "corpus/expectations.hpp"
#include "corpus/result.hpp"

namespace cumemlab {

// From the least to the most serious.
CUMEMLAB_NAMED_ENUM(verdict, skipped, ok, unrecorded, changed, inconclusive, error)

// The verdict on one reading: the worst of its expectations'.
struct finding {
  std::string case_id;
  samples observed;  // Without a name if the case gave no reading at all.
  cumemlab::verdict verdict = verdict::ok;
  condition rule;  // What was expected; it has no bounds if nothing was.
  std::string detail;
  std::optional<recorded_driver> reference;  // The driver that its figure was recorded on.
  bool about_behaviour = false;
  bool documented = false;           // Of that behaviour.
  bool overrides_behaviour = false;  // Its figure stands in place of a behaviour.
  bool whole_case = false;     // The verdict is the case's, and says nothing of this reading in particular.
  std::string caveat;          // Why a changed behaviour may be no regression,
  std::string accept_command;  // and what to run if it is not.

  std::string full_detail() const {
    return caveat.empty() ? detail : fmt::format("{} {} To accept it: {}", detail, caveat, accept_command);
  }
  std::string expected() const { return to_string(rule); }
  std::string judged_against() const { return reference ? to_string(*reference) : ""; }
};

CUMEMLAB_NAMED_ENUM(claim_status, upheld, contradicted, untested)

struct claim_evidence {
  std::string case_id;
  samples observed;
  const condition* test = nullptr;
};

struct claim_finding {
  const cumemlab::claim* claim = nullptr;
  claim_status status = claim_status::untested;
  std::vector<claim_evidence> against;
};

// Points into its result and expectations, which must outlive it.
struct judgement {
  const cumemlab::result* result = nullptr;
  const cumemlab::expectations* expectations = nullptr;
  std::vector<finding> findings;
  std::vector<claim_finding> claims;
  std::vector<std::string> notes;
  std::vector<std::string> unreachable_rules;  // Rules in its expectations that can never apply.
  bool other_revision = false;                 // Than that of its expectations.
};

struct verdict_counts {
  std::array<std::size_t, 6> counts{};

  std::size_t operator[](verdict which) const { return counts.at(static_cast<std::size_t>(which)); }
  void add(const judgement& judged, std::size_t times = 1);
  // `skipped` only if nothing else was found.
  verdict worst() const;
};

verdict_counts count_verdicts(const judgement& judged);
// Counts duplicates too.
verdict_counts count_verdicts(const std::vector<judgement>& judgements);
exit_code exit_code_for(const verdict_counts& counts, bool strict);

// Whether the reading was measured well enough to draw a conclusion from.
inline bool is_conclusive(verdict which) {
  return which == verdict::ok || which == verdict::unrecorded || which == verdict::changed;
}

}  // namespace cumemlab
