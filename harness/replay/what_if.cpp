#include "replay/what_if.hpp"

#include <atomic>
#include <future>
#include <thread>

namespace cumemlab {
namespace {

constexpr auto settings_to_try = std::to_array<const char*>(
    {"default", "expandable_segments:True", "max_split_size_mb:2048", "max_split_size_mb:1024",
     "max_split_size_mb:512", "max_split_size_mb:256", "max_split_size_mb:128", "max_split_size_mb:64",
     "max_split_size_mb:32", "roundup_power2_divisions:16", "roundup_power2_divisions:4"});

class setting_trials {
 public:
  setting_trials(const replay_input& input, bool limit_is_card)
      : input_(input),
        own_(parse_caching_settings(input.history ? input.history->conf : "default")),
        limit_is_card_(limit_is_card) {}

  caching_setup setup_for(const caching_settings& settings, tie_order order) const {
    return {settings, order, limit_is_card_, input_.history,
            settings.expandable == own_.expandable &&
                (!own_.expandable || settings.large_segment == own_.large_segment)};
  }

  // Of the two rules for ties, it keeps the one that reproduces more.
  agreement agree() {
    const allocator_history& history = *input_.history;
    agreement best;
    for (const tie_order order : {tie_order::new_is_higher, tie_order::by_age}) {
      caching_setup setup = setup_for(own_, order);
      setup.limit_is_card = history.room_is_card;
      caching_model model(setup, history.room);
      agreement found{.ties_by_age = order == tie_order::by_age};
      for (const recorded_step& each : history.steps) {
        const probe::step next = each.step();
        const bool is_placed = model.take(next).offset != probe::no_offset;
        if (next.op != operation::alloc || each.event == 0 || next.bytes == 0) continue;
        const bool agrees = (is_placed ? model.last_address() : 0) == each.address;
        found.blocks += each.address != 0 ? 1 : 0;
        found.reproduced += each.address != 0 && agrees ? 1 : 0;
        if (!agrees && found.first_miss == 0) found.first_miss = each.event;
      }
      if (order == tie_order::new_is_higher || found.reproduced > best.reproduced) best = found;
      if (best.first_miss == 0) break;
    }
    if (best.ties_by_age) orders_ = {tie_order::by_age};
    return best;
  }

  setting_outcome outcome_of(const std::string& conf, long long limit, long long live_peak) const {
    const caching_settings settings = parse_caching_settings(conf);
    const auto runs = transformed(orders_, [&](tie_order order) { return play(settings, order, limit); });
    setting_outcome outcome = std::ranges::max(runs, {}, [](const setting_outcome& each) {
      return std::tuple(!each.fits, each.peak_reserved, each.retries);
    });
    outcome.conf = conf;
    outcome.lowest_peak_reserved = std::ranges::min(transformed(runs, &setting_outcome::peak_reserved));
    outcome.smallest_limit = smallest_limit(settings, outcome, limit, live_peak);
    return outcome;
  }

 private:
  setting_outcome play(const caching_settings& settings, tie_order order, long long limit) const {
    caching_model model(setup_for(settings, order), limit);
    bool fits = true;
    input_.scenario.for_each(
        [&](const scenario_step& next) { return fits = !probe::is_refused(next, model.take(next)); });
    return {.fits = fits, .retries = model.retries(), .peak_reserved = model.high_water(), .order = order};
  }

  // By halving. A larger limit can still fail, since it puts off the retry that tidies the cache.
  long long smallest_limit(const caching_settings& settings, const setting_outcome& known, long long limit,
                           long long live_peak) const {
    const auto fits = [&](long long tried) {
      return std::ranges::all_of(orders_, [&](tie_order order) { return play(settings, order, tried).fits; });
    };
    long long too_small = known.fits ? 0 : limit;
    long long enough =
        known.fits && limit > 0
            ? limit
            : std::max(rounded_up(std::max({known.peak_reserved, live_peak, too_small + 1}), small_segment),
                       small_segment);
    for (long long stride = rounded_up(enough / 16, small_segment);
         !(known.fits && enough == limit) && !fits(enough); stride *= 2) {
      if (enough > 1LL << 54) return 0;
      too_small = std::exchange(enough, enough + stride);
    }
    long long low = std::max(too_small, std::min(live_peak, enough) - 1) / small_segment;
    for (long long high = rounded_up(enough, small_segment) / small_segment; high - low > 1;) {
      const long long tried = (low + high) / 2;
      (fits(tried * small_segment) ? high : low) = tried;
      enough = std::min(enough, high * small_segment);
    }
    return enough;
  }

  const replay_input& input_;
  caching_settings own_;
  bool limit_is_card_;
  std::vector<tie_order> orders_{tie_order::new_is_higher, tie_order::new_is_lower};
};

// Without the blocks that only await other streams, which a retry can free.
long long least_live_peak(const replay_input& input) {
  if (input.history && std::ranges::any_of(input.history->steps, &recorded_step::let_go_after)) return 0;
  long long live = 0, peak = 0;
  input.scenario.for_each([&](const scenario_step& next) {
    if (next.op <= operation::free)
      peak = std::max(peak, live += next.op == operation::alloc ? next.bytes : -next.bytes);
    return live < 1LL << 60;
  });
  return peak;
}

std::vector<std::string> confs_to_try(const std::string& own, const std::string& asked, bool searches,
                                      bool has_fraction) {
  std::vector<std::string> all{own};
  if (!asked.empty()) all.push_back(asked);
  if (!searches) return all;
  for (const char* each : settings_to_try) {
    if (parse_caching_settings(each) != parse_caching_settings(own)) all.emplace_back(each);
  }
  if (has_fraction && own != "garbage_collection_threshold:0.8")
    all.emplace_back("garbage_collection_threshold:0.8");
  return all;
}

diagnosis diagnose_pytorch(const scenario& played, const refusal& failure, const advice_book& findings) {
  const std::unique_ptr<allocator_model> model = model_after(played, failure.number);
  const probe::step request{operation::alloc, failure.stream, 0, 0, failure.bytes};
  diagnosis found{.failure = failure, .limit = played.pool.limit, .largest_hole = model->largest_hole()};
  const memory_finding cause = model->explain_refusal(request, found.limit);
  found.cause = cause.cause;
  found.advice =
      findings.words_for(to_string(cause.cause), {"replayed"},
                         {{"bytes", amount_text(cause.bytes)},
                          {"shortfall", amount_text(cause.shortfall)},
                          {"capacity", amount_text(found.limit)},
                          {"pools", std::to_string(cause.framework.seen.value_or(look{}).cache.pools)},
                          {"framework", "PyTorch"},
                          {"arrays", "tensors"}});
  return found;
}

}  // namespace

what_if predict_pytorch(const replay_input& input, const std::string& conf, long long limit, bool only_asked,
                        const advice_book& findings) {
  const allocator_history* history = input.history.get();
  what_if found{input, limit != 0 ? limit : history != nullptr ? history->room : input.scenario.pool.limit};
  found.limit_is_recorded = limit == 0 && history != nullptr && history->room > 0;
  const bool limit_is_card = found.limit == 0 || (found.limit_is_recorded && history->room_is_card);
  setting_trials trials(input, limit_is_card && found.limit != 0);
  if (history != nullptr) found.agreement = trials.agree();

  const bool searches = conf.empty() && !only_asked;
  const std::vector<std::string> confs =
      confs_to_try(history != nullptr ? history->conf : "default", conf, searches, !limit_is_card);
  const long long live_peak = least_live_peak(input);
  std::vector<setting_outcome> outcomes(confs.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(
      std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, confs.size()));
  for (std::future<void>& each : workers) {
    each = std::async(std::launch::async, [&] {
      for (std::size_t i = next++; i < confs.size(); i = next++)
        outcomes[i] = trials.outcome_of(confs[i], found.limit, live_peak);
    });
  }
  for (std::future<void>& each : workers) each.get();
  found.own = outcomes[0];
  found.asked = outcomes[conf.empty() ? 0 : 1];
  std::ranges::stable_sort(outcomes, {}, [](const setting_outcome& each) {
    return each.fits ? std::tuple(0, each.retries, each.peak_reserved)
                     : std::tuple(1, 0LL, each.smallest_limit);
  });
  if (searches) found.settings = outcomes;

  scenario& played = found.answer.scenario = input.scenario;
  played.pool.limit = found.limit;
  played.model = [setup = trials.setup_for(parse_caching_settings(found.asked.conf), found.asked.order)](
                     const probe::pool_settings& pool) {
    return std::make_unique<caching_model>(setup, pool.limit);
  };
  const replay_run& run = found.answer.runs.emplace_back(replay_run{predict(played)});
  if (!run.summary.first_failure) return found;
  if (found.limit == 0) throw input_error("the requests add up to more than any allocator can address");
  found.answer.diagnosis = diagnose_pytorch(played, *run.summary.first_failure, findings);
  found.answer.diagnosis->smallest_limit = found.asked.smallest_limit;
  return found;
}

}  // namespace cumemlab
