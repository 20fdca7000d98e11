#pragma once

#include "replay/caching_model.hpp"
#include "replay/replay.hpp"

namespace cumemlab {

// How the model did on the history's own settings.
struct agreement {
  long long blocks = 0, reproduced = 0;
  long long first_miss = 0;  // Its event; 0 if there is none.
  bool ties_by_age = false;
};

struct setting_outcome {
  std::string conf;
  bool fits = false;
  long long retries = 0;
  long long peak_reserved = 0;
  long long lowest_peak_reserved = 0;  // In the luckier order of addresses. All else is of the unluckier.
  long long smallest_limit = 0;        // 0 if there is none.
  tie_order order = tie_order::new_is_higher;
};

struct what_if {
  const replay_input& input;
  long long limit = 0;
  bool limit_is_recorded = false;
  std::optional<cumemlab::agreement> agreement;  // For a snapshot.
  setting_outcome own;                           // The history's settings, or the default ones.
  setting_outcome asked;                         // The same, unless others were given.
  std::vector<setting_outcome> settings;         // Best first, if they were searched.
  replay_answer answer;                          // Under those that were asked for.

  bool lacks_history() const { return agreement && agreement->blocks == 0; }
};

// With no `conf` it searches, unless `only_asked`. A limit of 0 is the room that the history had, or none.
what_if predict_pytorch(const replay_input& input, const std::string& conf, long long limit, bool only_asked,
                        const advice_book& findings);

document what_if_document(const what_if& found);
std::string what_if_json(const std::string& file, const what_if& found);

}  // namespace cumemlab
