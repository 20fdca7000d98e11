#pragma once

#include "corpus/result.hpp"
#include "probe/walks.hpp"
#include "replay/pool_model.hpp"

namespace cumemlab {

struct walk_score {
  std::size_t walks = 0;
  std::vector<std::string> missed;  // Their seeds.
};

// How many of a case's recorded walks the model predicts at every step.
inline walk_score score_walks(const experiment_case& recorded) {
  walk_score score;
  for (const samples& each : samples_of(recorded)) {
    const std::string seed = seed_of_walk(each.name);
    if (seed.empty()) continue;
    const probe::walk walk = probe::random_walk(std::stoll(seed));
    pool_model model(walk.pool);
    std::vector<probe::step_result> predicted;
    for (const probe::step& next : walk.steps) predicted.push_back(model.take(next));
    ++score.walks;
    if (distinct(each.values) != std::vector<value>{probe::digest_of(predicted)})
      score.missed.push_back(seed);
  }
  return score;
}

}  // namespace cumemlab
