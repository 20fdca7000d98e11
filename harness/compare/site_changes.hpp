#pragma once

#include "corpus/result.hpp"

namespace cumemlab {

struct site_change {
  std::string item, library;
  std::string site;  // As it is called afterwards, if it is still there.
  std::int64_t before = 0, after = 0;
};

// Those that took another amount, the largest growth first. A site that an edit has only moved is the same
// site.
std::vector<site_change> changed_sites(const std::vector<workload_site>& before,
                                       const std::vector<workload_site>& after);

}  // namespace cumemlab
