// Scores the pool's model against results of pool_walks: score_model RESULTS...
// A walk counts if every step's outcome, address and counters were predicted exactly.

#include <iostream>

#include "corpus/result_file.hpp"
#include "replay/walk_score.hpp"

int main(int argc, char** argv) try {
  for (const cumemlab::result& each : cumemlab::load_results({argv + 1, argv + argc})) {
    for (const cumemlab::experiment_case& one : each.experiment.cases) {
      const cumemlab::walk_score score = cumemlab::score_walks(one);
      if (score.walks == 0) continue;
      std::cout << fmt::format(
          "{}, {}: {} of {} exact{}{}\n", environment_label(each.environment), case_id(one),
          score.walks - score.missed.size(), score.walks,
          score.missed.empty() ? "" : "; missed seeds: ", cumemlab::joined(score.missed, " "));
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
