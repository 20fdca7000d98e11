#include "replay/pool_model.hpp"

#include <utility>

namespace cumemlab {
namespace {

using probe::no_offset;

constexpr long long block_alignment = 512;
constexpr long long no_cap = 1LL << 60;

long long chunk_below(long long address) { return address / chunk_bytes * chunk_bytes; }
long long chunk_above(long long address) { return rounded_up(address, chunk_bytes); }

// The chunks that a block at the start of the hole would be the first to use.
range chunks_for(const range& hole, long long bytes) {
  const long long begin = chunk_above(hole.begin);
  return {begin, std::max(begin, std::min(chunk_above(hole.begin + bytes), chunk_below(hole.end)))};
}

}  // namespace

pool_model::pool_model(const probe::pool_settings& settings)
    : cap_(settings.limit == 0 ? no_cap : chunk_above(settings.limit)), keep_(chunk_below(settings.keep)) {
  holes_.add({0, 2 * cap_});
}

probe::step_result pool_model::take(const probe::step& next) {
  ++number_;
  streams_.resize(std::max<int>({static_cast<int>(streams_.size()), next.stream + 1, next.awaited + 1}));
  blocks_.resize(std::max<std::size_t>(blocks_.size(), next.block + 1));
  if (next.op > operation::free || actual_.behind.size() < streams_.size()) run_until(next);
  block& its = blocks_[next.block];
  long long offset = no_offset;
  if (next.op == operation::alloc) {
    if (next.bytes > 0) offset = allocate(next.stream, rounded_up(next.bytes, block_alignment));
    its = {offset, offset == no_offset ? 0 : next.bytes};
    used_ += its.bytes;
  } else if (next.op == operation::free && its.offset != no_offset) {
    offset = its.offset;
    stream& in = streams_[next.stream];
    in.freed.add({offset, offset + rounded_up(its.bytes, block_alignment), number_});
    in.oldest_free = std::min(in.oldest_free, number_);
    used_ -= std::exchange(its, {}).bytes;
  } else if (next.op == operation::wait && next.stream != next.awaited) {
    std::map<int, long long>& mine = streams_[next.stream].awaited;
    for (const auto& [other, number] : streams_[next.awaited].awaited)
      mine[other] = std::max(mine[other], number);
    mine[next.awaited] = number_;
  } else if (next.op == operation::sync) {
    const auto known_to_have_run = [&](int other) {
      return next.stream == probe::every_stream || other == next.stream
                 ? LLONG_MAX
                 : streams_[next.stream].awaited[other];
    };
    if (reclaim(known_to_have_run)) release(keep_);
  } else if (next.op == operation::trim) {
    release(0);
  }
  return {offset, reserved_, used_};
}

// As the player does: a stream that the pool has made wait for another is let go with all the rest.
void pool_model::run_until(const probe::step& next) {
  const std::vector<int> opened = declared_.take(next, number_);
  if (next.op != operation::sync && next.op != operation::finish) return void(actual_.take(next, number_));
  actual_.behind.resize(declared_.behind.size());
  actual_.open(opened);
  if (next.stream != probe::every_stream && !actual_.behind[next.stream].empty())
    actual_.open(declared_.take({operation::finish, probe::every_stream}, number_));
}

long long pool_model::allocate(int in, long long bytes) {
  if (const auto own = best_fit(streams_[in].freed.by_size(), bytes)) {
    streams_[in].freed.cut(own->begin, own->begin + bytes);
    return own->begin;
  }
  const auto have_run = [this](int other) { return actual_.held_from(other); };
  if (const auto hole = best_fit(backed_, bytes)) return occupy(*hole, bytes);
  long long offset = reuse(in, bytes, [&](int other) { return streams_[in].awaited[other]; });
  if (offset != no_offset) return offset;
  if (offset = reuse(in, bytes, have_run); offset != no_offset) return offset;

  reclaim(have_run);
  if (const auto hole = best_fit(holes_.by_size(), bytes)) {
    const long long pinned = reserved_ - idle_.total() - spare_;
    if (pinned + chunks_for(*hole, bytes).size() <= cap_) return occupy(*hole, bytes);
    refuse(*hole, bytes);
  }
  return reuse(in, bytes, [](int /*other*/) { return LLONG_MAX; });
}

// From another stream's frees. If the free has not run, this stream is made to wait for it.
long long pool_model::reuse(int in, long long bytes, const horizon& before) {
  for (int other = 0; other < std::ssize(streams_); ++other) {
    ranges& freed = streams_[other].freed;
    if (other == in || freed.total() < bytes) continue;
    const long long until = before(other);
    if (streams_[other].oldest_free >= until) continue;
    const auto fit = std::find_if(freed.by_size().lower_bound({0, bytes}), freed.by_size().end(),
                                  [&](const range& each) { return each.freed_at < until; });
    if (fit == freed.by_size().end()) continue;
    for (const auto& [gate, since] : actual_.behind[other]) {
      if (since < fit->freed_at) actual_.behind[in].emplace(gate, number_);
    }
    const long long offset = fit->begin;
    freed.cut(offset, offset + bytes);
    return offset;
  }
  return no_offset;
}

long long pool_model::occupy(const range& hole, long long bytes) {
  const range chunks = chunks_for(hole, bytes);
  long long missing = chunks.size() - take_idle(chunks.begin, chunks.end);
  const long long from_spare = std::min(missing, spare_);
  spare_ -= from_spare;
  missing -= from_spare;
  reserved_ += missing - unmap(missing, false);
  high_water_ = std::max(high_water_, reserved_);
  backed_.erase(hole);
  holes_.cut(hole.begin, hole.begin + bytes);
  if (const auto rest = holes_.containing(hole.begin + bytes)) note_if_backed(*rest);
  return hole.begin;
}

// The pool gathers all that it can get before it finds that this is too little.
void pool_model::refuse(const range& hole, long long bytes) {
  const long long pinned = reserved_ - idle_.total() - spare_;
  unmap(idle_.total(), false);
  high_water_ = reserved_ = cap_;
  spare_ = cap_ - pinned;
  holes_.cut(hole.begin, hole.begin + bytes);
  holes_.add({hole.begin, hole.begin + bytes});
  release(keep_);
}

// Turns frees into holes, and returns whether there were any.
bool pool_model::reclaim(const horizon& before) {
  bool any = false;
  for (int index = 0; index < std::ssize(streams_); ++index) {
    stream& each = streams_[index];
    if (each.freed.total() == 0) continue;
    const long long until = before(index);
    if (each.oldest_free >= until) continue;
    std::vector<range> ready;
    each.oldest_free = LLONG_MAX;
    for (const range& freed : each.freed.by_size()) {
      if (freed.freed_at < until) ready.push_back(freed);
      if (freed.freed_at >= until) each.oldest_free = std::min(each.oldest_free, freed.freed_at);
    }
    std::ranges::sort(ready, std::greater{}, &range::freed_at);
    for (const range& freed : ready) {
      each.freed.cut(freed.begin, freed.end);
      make_hole(freed);
    }
    any = any || !ready.empty();
  }
  return any;
}

void pool_model::make_hole(const range& freed) {
  forget_backed(freed.begin - 1);
  forget_backed(freed.end);
  const range hole = holes_.add(freed);
  const range chunks{std::max(chunk_below(freed.begin), chunk_above(hole.begin)),
                     std::min(chunk_above(freed.end), chunk_below(hole.end))};
  if (chunks.size() > 0) idle_.add(chunks);
  // Only a threshold between none and all makes the pool choose which chunks to give back.
  if (chunks.size() > 0 && keep_ > 0 && keep_ < cap_)
    idle_since_.add_apart({chunks.begin, chunks.end, hole.age});
  note_if_backed(hole);
}

// A chunk that a hole shares with a block always has memory.
void pool_model::note_if_backed(const range& hole) {
  const range chunks{chunk_above(hole.begin), chunk_below(hole.end)};
  if (chunks.size() <= 0 || idle_.containing(chunks.begin).value_or(range{}).end == chunks.end)
    backed_.insert(hole);
}

void pool_model::forget_backed(long long address) {
  if (const auto hole = holes_.containing(address)) backed_.erase(*hole);
}

// Returns how much of that stretch had memory.
long long pool_model::take_idle(long long begin, long long end) {
  idle_since_.cut(begin, end);
  return idle_.cut(begin, end);
}

// Takes up to that much from the idle chunks, and returns how much it got.
long long pool_model::unmap(long long bytes, bool oldest_first) {
  long long taken = 0;
  while (taken < bytes && idle_.total() > 0) {
    const range from =
        oldest_first ? std::ranges::min(idle_since_.by_size(), {}, &range::freed_at) : idle_.highest();
    taken += take_idle(from.end - std::min(bytes - taken, from.size()), from.end);
    forget_backed(from.begin);
  }
  return taken;
}

void pool_model::release(long long keep) {
  const long long excess = std::max(0LL, reserved_ - keep);
  const long long from_spare = std::min(excess, spare_);
  spare_ -= from_spare;
  reserved_ -= from_spare + unmap(excess - from_spare, excess - from_spare < idle_.total());
}

long long pool_model::pending() const {
  long long bytes = 0;
  for (int index = 0; index < std::ssize(streams_); ++index) {
    for (const range& freed : streams_[index].freed.by_size())
      bytes += freed.freed_at < actual_.held_from(index) ? 0 : freed.size();
  }
  return bytes;
}

long long pool_model::largest_hole() const {
  long long bytes = spare_;
  const auto consider = [&](const std::set<range>& by_size) {
    if (!by_size.empty()) bytes = std::max(bytes, by_size.rbegin()->size());
  };
  consider(backed_);
  consider(idle_.by_size());
  for (const stream& each : streams_) consider(each.freed.by_size());
  return bytes;
}

}  // namespace cumemlab
