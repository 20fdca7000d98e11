#include "replay/diagnosis.hpp"

#include <utility>

#include "corpus/value.hpp"

namespace cumemlab {
namespace {

// Puts the remedy before step `number`. Its own steps have a negative line, and the others their number.
scenario with_remedy(scenario changed, remedy_kind kind, long long number) {
  if (kind == remedy_kind::reserve) changed.pool.keep = probe::keep_all;
  changed.for_each = [kind, number, limit = changed.pool.limit,
                      inner = changed.for_each](const step_sink& sink) {
    const auto insert = [&](const probe::step& added) { sink({added, -1}); };
    probe::stream_gates gates;
    long long seen = 0;
    inner([&](scenario_step next) {
      if (++seen == 1 && kind == remedy_kind::reserve) {
        insert({operation::alloc, 0, 0, 0, limit / 100 * 99});
        insert({operation::free, 0, 0, 0, limit / 100 * 99});
      }
      if (seen == number && kind == remedy_kind::trim) insert({operation::trim});
      if (seen == number && kind == remedy_kind::synchronize) {
        insert({operation::sync, probe::every_stream});
        for (const int gate : gates.take({operation::sync, probe::every_stream}, seen))
          insert({operation::busy, gate});
      }
      gates.take(next, seen);
      next.line = seen;
      return sink(next);
    });
  };
  return changed;
}

remedy_trial try_remedy(const scenario& played, remedy_kind kind, long long number,
                        const variant_player& play) {
  const playback tried = play(with_remedy(played, kind, number));
  const std::optional<refusal> failure = summarize(tried, true).first_failure;
  const bool works = !failure || failure->line > number;
  return {kind, tried.basis(), works, works && failure ? failure->line : 0};
}

scenario with_limit(scenario changed, long long limit) {
  changed.pool.limit = limit;
  return changed;
}

// What an unlimited pool takes is nearly always the answer, so the search spreads out from there.
long long smallest_limit(const scenario& played) {
  const auto is_enough = [&](long long limit) {
    return summarize(predict(with_limit(played, limit)), true).failures == 0;
  };
  long long too_small = rounded_up(played.pool.limit, chunk_bytes);
  long long enough = std::max(too_small + chunk_bytes, memory_needed(with_limit(played, 0)));
  for (long long stride = chunk_bytes; !is_enough(enough); stride *= 2) {
    if (enough > 1LL << 58) return 0;
    too_small = std::exchange(enough, enough + stride);
  }
  for (long long stride = chunk_bytes; enough - too_small > chunk_bytes; stride *= 2) {
    const long long tried = std::max(enough - stride, rounded_up((too_small + enough) / 2, chunk_bytes));
    (is_enough(tried) ? enough : too_small) = tried;
  }
  return enough;
}

// For a pool in which synchronizing has been tried.
memory_finding pool_finding(long long request, long long live, long long limit, long long pending,
                            bool sync_helps) {
  return find_causes(
             {.kind = request_kind::pool_block,
              .bytes = request,
              .pool = {.limit = limit, .live = live, .pending = pending, .is_helped_by_sync = sync_helps}})
      .front();
}

}  // namespace

std::string amount_text(long long bytes) { return bytes < 1024 ? format_size(bytes) : rounded_size(bytes); }

memory_finding pool_model::explain_refusal(const probe::step& request, long long limit) {
  const long long live = used_;
  const long long was_pending = pending();
  take({operation::sync, probe::every_stream});
  return pool_finding(request.bytes, live, limit, was_pending, !probe::is_refused(request, take(request)));
}

diagnosis diagnose(const scenario& played, const refusal& failure, const variant_player& play,
                   const advice_book& findings) {
  const std::unique_ptr<allocator_model> model = model_after(played, failure.number - 1);
  diagnosis found{.failure = failure,
                  .limit = played.pool.limit,
                  .pending = model->pending(),
                  .largest_hole = model->largest_hole()};
  for (const remedy_kind kind : {remedy_kind::synchronize, remedy_kind::reserve, remedy_kind::trim})
    found.remedies.push_back(try_remedy(played, kind, failure.number, play));
  const memory_finding cause =
      pool_finding(failure.bytes, failure.live, found.limit, found.pending, found.remedies.front().works);
  found.cause = cause.cause;
  found.advice = findings.words_for(to_string(found.cause), {},
                                    {{"shortfall", amount_text(cause.shortfall)},
                                     {"pending", amount_text(found.pending)},
                                     {"chunk", amount_text(chunk_bytes)}});

  found.smallest_limit = smallest_limit(played);
  const playback confirmed = play(with_limit(played, found.smallest_limit));
  if (confirmed.gpu != nullptr && summarize(confirmed).failures == 0) found.smallest_limit_basis = "measured";
  return found;
}

}  // namespace cumemlab
