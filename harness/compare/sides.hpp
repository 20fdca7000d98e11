#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "corpus/result.hpp"

namespace cumemlab {

// The results of one environment, with the repetitions of all its files pooled.
struct side {
  cumemlab::environment environment;
  std::map<std::string, result> experiments;   // The newest revision of each.
  std::set<std::string> with_older_revisions;  // Which are left out.
};

// Sides to be compared in turn, oldest first. A side alone had no partner.
using series = std::vector<side>;

// One environment each is compared whatever it is. With more, each of `after` meets the nearest of `before`.
std::vector<series> pair_up(const std::vector<result>& before, const std::vector<result>& after);

// One series for each GPU, in order of driver.
std::vector<series> order_by_driver(const std::vector<result>& results);

}  // namespace cumemlab
