#pragma once

#include "compare/compare.hpp"

namespace cumemlab {

// What became of a user's program from one side to the next.
struct workload_verdict {
  const result *before = nullptr, *after = nullptr;
  cumemlab::direction direction = direction::neutral;
  std::string sentence;  // "finetune's peak rose by 640 MiB (9 %), all of it tensors, taken at train.py:13".
  std::vector<std::pair<std::string, std::string>> details;  // Each with a label.
  std::string phenomenon;  // An experiment that changed between these drivers as one of its rows did.
};

// The worst first. They point into the comparison's sides.
std::vector<workload_verdict> workload_verdicts(const comparison& compared,
                                                const expectations_by_name& corpus);

// The highest value of a reading that is a number; 0 if it has none.
std::int64_t size_in(const result& workload, const std::string& reading);
// "+2 MiB".
std::string signed_size(std::int64_t bytes);
// "ran out of memory in 1 of 3 runs".
std::string outcome_words(const result& each);

struct site_change {
  std::string item, library;
  std::string site;  // As it is called afterwards, if it is still there.
  std::int64_t before = 0, after = 0;

  std::int64_t growth() const { return after - before; }
};

// Those that took another amount, the largest growth first. A site that an edit has only moved is the same
// site.
std::vector<site_change> changed_sites(const std::vector<workload_site>& before,
                                       const std::vector<workload_site>& after);

}  // namespace cumemlab
