#include "replay/shrink.hpp"

#include <bit>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace cumemlab {
namespace {

// With more steps than this, a smaller limit is worth it for fewer.
constexpr std::size_t few_steps = 10;
// More would not fit a reproducer of 70 lines.
constexpr std::size_t most_steps = 28;
// In steps of the model, for each pass of cuts.
constexpr long long least_effort = 1'000'000;

struct ending {
  finding_kind cause;
  long long live, pending;
  long long slack;  // What the limit leaves beside the live blocks and the request.
};

// Empty unless the last step is the first to fail, and every free is ordered.
std::optional<ending> ending_of(const shrunk_scenario& shrunk) {
  const std::unique_ptr<allocator_model> model = make_model(shrunk.model, shrunk.pool);
  stream_order order;
  long long live = 0;
  for (const probe::step& next : shrunk.steps) {
    if (next.op == operation::free && !order.may_free(next.block, next.stream)) return std::nullopt;
    order.take(next);
    const probe::step_result result = model->take(next);
    if (probe::is_refused(next, result) != (&next == &shrunk.steps.back())) return std::nullopt;
    live = result.used;
  }
  const probe::step& request = shrunk.steps.back();
  const long long pending = model->pending();
  return ending{model->explain_refusal(request, shrunk.pool.limit).cause, live, pending,
                shrunk.pool.limit - live - request.bytes};
}

// Numbers blocks and streams in order of first use.
void renumber(std::vector<probe::step>& steps) {
  std::unordered_map<int, int> blocks;
  std::map<int, int> streams;
  int next_block = 0;
  const auto stream = [&](int old) { return streams.emplace(old, streams.size()).first->second; };
  for (probe::step& each : steps) {
    if (each.op == operation::alloc) blocks[each.block] = next_block++;
    if (each.op <= operation::free) each.block = blocks[each.block];
    each.stream = each.op == operation::trim || each.stream == probe::every_stream ? probe::every_stream
                                                                                   : stream(each.stream);
    if (each.op == operation::wait) each.awaited = stream(each.awaited);
  }
}

// Without those steps, nor the frees of the blocks that they allocate.
std::vector<probe::step> without(const std::vector<probe::step>& steps, std::size_t begin, std::size_t end) {
  std::vector<probe::step> rest(steps.begin(), steps.begin() + static_cast<std::ptrdiff_t>(begin));
  std::unordered_set<int> gone;
  for (std::size_t i = begin; i < steps.size(); ++i) {
    const probe::step& each = steps[i];
    if (i < end && each.op == operation::alloc) gone.insert(each.block);
    // An earlier block's free stays, unless it is the one step to go: else the pool would only fill up.
    const bool stays =
        each.op == operation::free ? !gone.contains(each.block) && (i >= end || end - begin > 1) : i >= end;
    if (stays) rest.push_back(each);
  }
  return rest;
}

// With each run of allocations as one, where all of them are freed or none is.
std::vector<probe::step> with_runs_merged(const std::vector<probe::step>& steps) {
  std::unordered_set<int> freed;
  std::unordered_set<int> gone;
  for (const probe::step& each : steps) {
    if (each.op == operation::free) freed.insert(each.block);
  }
  std::vector<probe::step> merged;
  for (const probe::step& each : steps) {
    const bool joins = each.op == operation::alloc && &each != &steps.back() && !merged.empty() &&
                       merged.back().op == each.op &&
                       freed.contains(merged.back().block) == freed.contains(each.block);
    if (joins) {
      merged.back().bytes += rounded_up(each.bytes, 512);
      gone.insert(each.block);
    }
    if (each.op > operation::free || !gone.contains(each.block)) merged.push_back(each);
  }
  return merged;
}

class shrinker {
 public:
  shrunk_scenario best;

  shrinker(shrunk_scenario shrunk, ending original)
      : best(std::move(shrunk)),
        cause_(original.cause),
        least_slack_(std::min(original.slack, best.steps.back().bytes / 4)) {}

  void shorten() {
    simplify();
    cut(false, least_effort + 100 * std::ssize(best.steps));
    simplify();
    if (best.steps.size() > few_steps) cut(true, least_effort);
    if (best.steps.size() > most_steps && !best.model) rebuild();
    simplify();
    cut(false, least_effort);
    least_slack_ = LLONG_MIN;
  }

  // A file numbers its streams by first use, and the pool's choice among them follows the numbers.
  void name_streams_in_order() {
    shrunk_scenario natural = best;
    renumber(natural.steps);
    if (keep_if_same(natural)) return;
    for (auto stream = static_cast<int>(scenario_of(best.pool, best.steps).streams.size()); stream-- > 0;)
      best.steps.insert(best.steps.begin(), {operation::finish, stream});
  }

  void scale_to_fit() {
    const long long least = (best.pool.limit + default_allowance - 1) / default_allowance;
    const auto first = static_cast<long long>(std::bit_ceil(static_cast<unsigned long long>(least)));
    scenario whole = scenario_of(best.pool, best.steps);
    whole.model = best.model;
    if (memory_needed(whole) <= default_allowance) return;
    for (const bool refit_limit : {false, true}) {
      for (long long divisor = first; divisor <= 8 * first; divisor *= 2) {
        shrunk_scenario smaller = best;
        smaller.divisor = divisor;
        smaller.pool.limit /= divisor;
        if (smaller.pool.keep != probe::keep_all) smaller.pool.keep /= divisor;
        for (probe::step& each : smaller.steps) each.bytes = (each.bytes + divisor - 1) / divisor;
        if (refit_limit) refit(smaller);
        if (smaller.pool.limit <= default_allowance && keep_if_same(smaller)) return;
      }
    }
  }

  void round_sizes() {
    for (std::size_t i = 0; i <= best.steps.size() && best.steps.size() < 10 * few_steps; ++i) {
      for (const long long unit : {chunk_bytes, 1LL << 20, 1LL << 10}) {
        shrunk_scenario rounder = best;
        long long& bytes = i < rounder.steps.size() ? rounder.steps[i].bytes : rounder.pool.limit;
        if (bytes % (1 << 20) == 0) break;
        if (bytes < 16 * unit && i < rounder.steps.size()) continue;
        bytes = rounded_up(bytes, unit);
        if (keep_if_same(rounder)) break;
      }
    }
  }

 private:
  bool keep_if_same(shrunk_scenario& candidate) {
    effort_ += std::ssize(candidate.steps);
    candidate.model = best.model;
    const std::optional<ending> end = candidate.pool.limit > 0 ? ending_of(candidate) : std::nullopt;
    if (!end || end->cause != cause_ || end->slack < least_slack_) return false;
    best = std::move(candidate);
    return true;
  }

  // To the largest limit under which the last request still fails.
  void refit(shrunk_scenario& candidate) {
    const std::unique_ptr<allocator_model> model = make_model(best.model, {0, candidate.pool.keep});
    for (const probe::step& next : candidate.steps) model->take(next);
    effort_ += std::ssize(candidate.steps);
    candidate.pool.limit = model->high_water() - chunk_bytes;
  }

  void rebuild() {
    const ending now = ending_of(best).value_or(ending{});
    least_slack_ = LLONG_MIN;
    for (const bool refit_limit : {false, true}) {
      shrunk_scenario fresh{
          {best.pool.limit}, few_steps_of(cause_, best.steps.back().bytes, now.live, now.pending), 1, true};
      if (refit_limit) refit(fresh);
      if (keep_if_same(fresh)) return;
    }
  }

  void simplify() {
    shrunk_scenario plain = best;
    plain.pool.keep = 0;
    keep_if_same(plain);
    plain = best;
    std::erase_if(plain.steps, [](const probe::step& each) { return each.op == operation::wait; });
    for (probe::step& each : plain.steps) each.stream = std::min(each.stream, 0);
    keep_if_same(plain);
    plain = {best.pool, with_runs_merged(best.steps), best.divisor, best.is_rebuilt};
    keep_if_same(plain);
    plain = best;
    renumber(plain.steps);
    keep_if_same(plain);
  }

  // Tries to leave out ever shorter stretches.
  void cut(bool refit_limit, long long effort) {
    const long long end_of_effort = effort_ + effort;
    for (bool has_cut = true; std::exchange(has_cut, false);) {
      for (std::size_t length = std::bit_floor(best.steps.size()); length > 0; length /= 2) {
        for (std::size_t begin = 0; begin + 1 < best.steps.size() && effort_ < end_of_effort;) {
          shrunk_scenario shorter{best.pool,
                                  without(best.steps, begin, std::min(begin + length, best.steps.size() - 1)),
                                  best.divisor, best.is_rebuilt};
          const bool is_shorter = shorter.steps.size() < best.steps.size();
          if (is_shorter && refit_limit) refit(shorter);
          const bool kept = is_shorter && shorter.pool.limit <= best.pool.limit && keep_if_same(shorter);
          has_cut = has_cut || kept;
          if (!kept) begin += length;
        }
      }
    }
  }

  finding_kind cause_;
  long long least_slack_;  // A scenario in which next to nothing is wasted would show nobody the fault.
  long long effort_ = 0;
};

}  // namespace

std::optional<shrunk_scenario> shrink(const scenario& failing) {
  shrunk_scenario shrunk{.pool = failing.pool, .model = failing.model};
  std::vector<int> blocks;
  int count = 0;
  predict(failing).for_each([&](long long /*number*/, probe::step taken, const probe::step_result& result) {
    blocks.resize(std::max<std::size_t>(blocks.size(), taken.block + 1));
    if (taken.op == operation::alloc) blocks[taken.block] = count++;
    taken.block = taken.op <= operation::free ? blocks[taken.block] : 0;
    shrunk.steps.push_back(taken);
    return !probe::is_refused(taken, result);
  });
  const std::optional<ending> original = ending_of(shrunk);
  if (!original) return std::nullopt;
  shrinker work(std::move(shrunk), *original);
  work.shorten();
  work.scale_to_fit();
  work.round_sizes();
  work.name_streams_in_order();
  return work.best;
}

}  // namespace cumemlab
