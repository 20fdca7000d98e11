#pragma once

#include "corpus/advice.hpp"
#include "diagnosis/finding.hpp"
#include "replay/playback.hpp"
#include "replay/pool_model.hpp"

namespace cumemlab {

std::string amount_text(long long bytes);

CUMEMLAB_NAMED_ENUM(remedy_kind, synchronize, reserve, trim)

struct remedy_trial {
  remedy_kind kind;
  std::string basis;
  bool works = false;           // This request succeeds, and so do all before it.
  long long later_failure = 0;  // The step that fails instead, as the scenario numbers it.
};

struct diagnosis {
  refusal failure;
  finding_kind cause = finding_kind::over_limit;
  long long limit = 0;
  long long pending = 0;  // This and the next are always the model's.
  long long largest_hole = 0;
  std::vector<remedy_trial> remedies;
  long long smallest_limit = 0;  // At which every allocation succeeds; 0 if there is none.
  std::string smallest_limit_basis = "predicted";
  advice_words advice;
};

// Plays a variant of the scenario: on the GPU, where there is one and the variant is allowed on it.
using variant_player = std::function<playback(const scenario&)>;

diagnosis diagnose(const scenario& played, const refusal& failure, const variant_player& play,
                   const advice_book& findings = {});

}  // namespace cumemlab
