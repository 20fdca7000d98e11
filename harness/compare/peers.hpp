#pragma once

#include <unordered_map>

#include "corpus/result.hpp"

namespace cumemlab {

// A run that gave a reading otherwise than most runs in the same environment, or that lacks what they have.
struct dissent {
  const cumemlab::result* result = nullptr;  // A peer's, if the run lacks the experiment.
  std::string run;
  std::string case_id;
  std::string reading;  // Empty if something was not measured.
  std::string observed;
  std::string peers;  // "68 MiB in 7 of 8 runs".
};

// Points into the results, which must outlive it.
struct peer_review {
  // The folder that was given to `run -o`, less what all of them have in common: "node3/gpu0".
  std::unordered_map<const result*, std::string> run_names;
  bool has_peers = false;  // Some experiment was run twice in one environment.
  std::size_t readings_compared = 0;
  bool has_failures = false;  // Whether or not its peers failed too.
  std::vector<dissent> dissents;
};

// Times are left out. With no majority for a value, every run dissents.
peer_review review_peers(const std::vector<result>& results);

exit_code exit_code_for(const std::vector<dissent>& dissents);

// "a, b, c and 9 more".
std::string some_of(const std::vector<std::string>& runs);

}  // namespace cumemlab
