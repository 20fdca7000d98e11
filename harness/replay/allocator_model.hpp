#pragma once

#include <functional>
#include <memory>

#include "diagnosis/finding.hpp"
#include "probe/scenario.hpp"

namespace cumemlab {

using probe::chunk_bytes;
using probe::operation;

inline long long rounded_up(long long bytes, long long step) { return (bytes + step - 1) / step * step; }

// Predicts what one allocator does with each step.
class allocator_model {
 public:
  virtual ~allocator_model() = default;

  virtual probe::step_result take(const probe::step& next) = 0;

  // The most that it has held, also in the course of a step.
  virtual long long high_water() const = 0;
  // Freed by calls that have not run yet.
  virtual long long pending() const = 0;
  // The largest piece of its memory that no block has.
  virtual long long largest_hole() const = 0;
  // Follows that request's refusal. It may try remedies, after which the model is of no more use.
  virtual memory_finding explain_refusal(const probe::step& request, long long limit) = 0;
};

// An empty one stands for CUDA's pool.
using model_maker = std::function<std::unique_ptr<allocator_model>(const probe::pool_settings&)>;

std::unique_ptr<allocator_model> make_model(const model_maker& maker, const probe::pool_settings& settings);

}  // namespace cumemlab
