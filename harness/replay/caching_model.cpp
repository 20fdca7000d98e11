#include "replay/caching_model.hpp"

#include <utility>

namespace cumemlab {
namespace {

// An expandable segment has addresses for more than the card.
constexpr long long range_bytes = 5LL << 52;

}  // namespace

caching_model::caching_model(caching_setup setup, long long limit)
    : setup_(std::move(setup)), limit_(limit > 0 ? limit : 1LL << 54) {
  if (setup_.history != nullptr && setup_.has_recorded_layout) lay_out_start();
}

const recorded_step* caching_model::recorded() const {
  return setup_.history != nullptr ? &setup_.history->steps.at(number_ - 1) : nullptr;
}

void caching_model::add_reserved(long long bytes) { high_water_ = std::max(high_water_, reserved_ += bytes); }

void caching_model::make_range(int list, long long recorded_address) {
  if (lists_[list].base != 0) return;
  const int place = make_segment(list, range_bytes, recorded_address, state::unmapped);
  lists_[list].base = pieces_[place].address;
}

// Under a limit that they do not fit, the blocks from before the history are allocated anew.
void caching_model::lay_out_start() {
  long long total = 0;
  for (const recorded_segment& each : setup_.history->segments)
    total += std::min(each.bytes, limit_ + 1 - total);
  if (total > limit_) return;
  for (const recorded_segment& each : setup_.history->segments) {
    const int list = list_for(static_cast<int>(each.stream), each.is_small);
    int place = none;
    if (setup_.settings.expandable) {
      make_range(list, each.base);
      const int tail = lists_[list].unmapped.rbegin()->second;
      if (each.address < pieces_[tail].address || each.address - each.base > range_bytes / 2) continue;
      place = settle(carve(tail, each.address, each.bytes), state::free);
    } else {
      place = make_segment(list, each.bytes, each.address, state::free);
    }
    laid_out_[pieces_[place].address] = place;
    add_reserved(each.bytes);
  }
}

// They come in order of address.
int caching_model::place_as_recorded(const recorded_step& block) {
  const auto after = laid_out_.upper_bound(block.address);
  const int place = after == laid_out_.begin() ? none : std::prev(after)->second;
  if (place == none || pieces_[place].state != state::free || block.extent <= 0 ||
      block.address < pieces_[place].address ||
      block.address + block.extent > pieces_[place].address + pieces_[place].bytes) {
    laid_out_.clear();
    return none;
  }
  const int made = carve(place, block.address, block.extent);
  std::prev(after)->second = pieces_[made].after;
  return made;
}

probe::step_result caching_model::take(const probe::step& next) {
  ++number_;
  if (next.op == operation::trim) release_all();
  if (next.op > operation::free) return {probe::no_offset, reserved_, used_};
  blocks_.resize(std::max<std::size_t>(blocks_.size(), next.block + 1));
  if (next.op == operation::free) {
    awaiting_.erase(next.block);
    free_block(next.block);
    return {std::exchange(blocks_[next.block].offset, probe::no_offset), reserved_, used_};
  }
  if (next.bytes == 0) return {probe::no_offset, reserved_, used_};

  const recorded_step* original = recorded();
  int place = original != nullptr && original->event == 0 ? place_as_recorded(*original) : none;
  if (place == none) place = allocate(next.stream, next.bytes);
  if (place == none) return {probe::no_offset, reserved_, used_};
  pieces_[place].state = state::live;
  used_ += pieces_[place].bytes;
  last_address_ = pieces_[place].address;
  if (first_address_ == 0) first_address_ = last_address_;
  blocks_[next.block] = {place, last_address_ - first_address_};
  if (original != nullptr && original->let_go_after > 0) awaiting_[next.block] = original->let_go_after;
  return {last_address_ - first_address_, reserved_, used_};
}

void caching_model::free_block(int block) {
  const int place = std::exchange(blocks_[block].piece, none);
  if (place == none) return;
  used_ -= pieces_[place].bytes;
  settle(place, state::free);
}

int caching_model::allocate(int stream, long long request) {
  const caching_settings& settings = setup_.settings;
  const long long bytes = settings.block_for(request);
  const int list = list_for(stream, bytes <= largest_small_block);
  if (!is_small(list) && !is_private(list)) ++large_searches_;
  int place = best_fit(list, bytes);
  if (place == none && settings.collection_threshold > 0 && !setup_.limit_is_card) collect_garbage();
  if (place == none) place = grow(list, bytes);
  if (place == none && release_oversize(list, bytes)) place = grow(list, bytes);
  // While a graph is captured, nothing can be released.
  if (place == none && !is_private(list)) {
    release_all();
    ++retries_;
    place = grow(list, bytes);
  }
  if (place == none) return none;
  const long long rest = pieces_[place].bytes - bytes;
  const bool splits = is_small(list) || settings.expandable
                          ? rest >= 512
                          : bytes < settings.max_split && rest > largest_small_block;
  return carve(place, pieces_[place].address, splits ? bytes : pieces_[place].bytes);
}

int caching_model::best_fit(int list, long long bytes) {
  const caching_settings& settings = setup_.settings;
  const std::set<free_key>& free = lists_[list].free;
  auto found = free.lower_bound({bytes, LLONG_MIN, 0, 0});
  if (found == free.end()) return none;
  const auto reach_of = [this](const free_key& each) {
    const int after = pieces_[each.piece].after;
    return each.bytes + (after != none && pieces_[after].state == state::unmapped ? pieces_[after].bytes : 0);
  };
  for (auto next = std::next(found);
       settings.expandable && next != free.end() && reach_of(*next) < reach_of(*found);)
    found = next++;
  const bool is_too_large = bytes < settings.max_split ? found->bytes >= settings.max_split
                                                       : found->bytes >= bytes + settings.max_waste;
  return is_too_large ? none : found->piece;
}

int caching_model::grow(int list, long long bytes) {
  const long long segment = setup_.settings.segment_for(bytes);
  const bool is_expandable = setup_.settings.expandable;
  // A fraction is held against the whole segment, even where only a few pages are lacking.
  if (reserved_ + segment > limit_ && !(is_expandable && setup_.limit_is_card)) return none;
  const recorded_step* original = setup_.has_recorded_layout ? recorded() : nullptr;
  const long long address =
      original != nullptr && (is_expandable || original->extent == segment) ? original->segment : 0;
  if (is_expandable) make_range(list, address);
  if (is_expandable) return map_pages(list, bytes);
  add_reserved(segment);
  return make_segment(list, segment, address, state::free);
}

// At the lowest stretch of free and unmapped addresses that is long enough.
int caching_model::map_pages(int list, long long bytes) {
  int place = none;
  for (const auto& [address, gap] : lists_[list].unmapped) {
    const int before = pieces_[gap].before;
    const int start = before != none && pieces_[before].state == state::free ? before : gap;
    long long length = 0;
    for (int each = start; length < bytes && each != none && pieces_[each].state != state::live;
         each = pieces_[each].after)
      length += pieces_[each].bytes;
    if (length < bytes) continue;
    place = start;
    break;
  }
  while (place != none && (pieces_[place].state == state::unmapped || pieces_[place].bytes < bytes)) {
    const bool is_gap = pieces_[place].state == state::unmapped;
    const int gap = is_gap ? place : pieces_[place].after;
    const long long lacking = bytes - (is_gap ? 0 : pieces_[place].bytes);
    const long long pages = std::min(rounded_up(lacking, page_of(list)), pieces_[gap].bytes);
    if (setup_.limit_is_card && reserved_ + pages > limit_) return none;
    add_reserved(pages);
    place = settle(carve(gap, pieces_[gap].address, pages), state::free);
  }
  return place;
}

void caching_model::release(int place) {
  delist(place);
  reserved_ -= pieces_[place].bytes;
  spare_pieces_.push_back(place);
}

// One that is large enough, or else the largest ones until they add up.
bool caching_model::release_oversize(int list, long long bytes) {
  const long long max_split = setup_.settings.max_split, wanted = std::max(bytes, max_split);
  if (max_split == LLONG_MAX || setup_.settings.expandable) return false;
  std::vector<free_key> whole;
  std::copy_if(lists_[list].free.lower_bound({max_split, LLONG_MIN, 0, 0}), lists_[list].free.end(),
               std::back_inserter(whole), [this](const free_key& each) { return is_whole(each.piece); });
  const auto enough = std::ranges::lower_bound(whole, wanted, {}, &free_key::bytes);
  if (enough != whole.end()) whole = {*enough};
  long long released = 0;
  for (; !whole.empty() && released < wanted; whole.pop_back()) {
    released += whole.back().bytes;
    release(whole.back().piece);
  }
  return released >= wanted;
}

// It waits for every stream first.
void caching_model::release_all() {
  std::erase_if(awaiting_, [this](const auto& each) {
    if (each.second < number_) free_block(each.first);
    return each.second < number_;
  });
  for (int list = 0; list < std::ssize(lists_); ++list) {
    if (is_private(list)) continue;
    for (const free_key& each : std::vector(lists_[list].free.begin(), lists_[list].free.end())) {
      if (!setup_.settings.expandable) {
        if (is_whole(each.piece)) release(each.piece);
        continue;
      }
      const long long page = page_of(list), base = lists_[list].base;
      const long long first = rounded_up(each.address - base, page);
      const long long bytes = (each.address - base + each.bytes) / page * page - first;
      if (bytes <= 0) continue;
      settle(carve(each.piece, base + first, bytes), state::unmapped);
      reserved_ -= bytes;
    }
  }
}

// Releases whole large segments that have been idle for at least the average time, until under the threshold.
void caching_model::collect_garbage() {
  const auto threshold =
      static_cast<long long>(setup_.settings.collection_threshold * static_cast<double>(limit_));
  std::vector<int> idle;
  for (int list = 0; reserved_ > threshold && !setup_.settings.expandable && list < std::ssize(lists_);
       list += 2) {
    for (const free_key& each : lists_[list].free) {
      if (!is_private(list) && is_whole(each.piece)) idle.push_back(each.piece);
    }
  }
  while (reserved_ > threshold && !idle.empty()) {
    long long sum = 0;
    for (const int each : idle) sum += pieces_[each].idle_since;
    const long long count = std::ssize(idle);
    std::erase_if(idle, [&](int each) {
      const bool is_old = pieces_[each].idle_since * count <= sum;
      if (is_old) release(each);
      return is_old;
    });
  }
}

long long caching_model::largest_hole() const {
  long long largest = 0;
  for (const free_list& each : lists_)
    largest = std::max(largest, each.free.empty() ? 0 : each.free.rbegin()->bytes);
  return largest;
}

memory_finding caching_model::explain_refusal(const probe::step& request, long long limit) {
  look seen;
  for (int list = 0; list < std::ssize(lists_); ++list) {
    std::int64_t& idle = is_private(list)             ? seen.cache.private_pools
                         : list / 2 != request.stream ? seen.cache.other_streams
                                                      : seen.cache.pinned;
    for (const free_key& each : lists_[list].free) idle += each.bytes;
    seen.cache.pools += is_private(list) && !is_small(list) ? 1 : 0;
  }
  const long long segment = setup_.settings.segment_for(setup_.settings.block_for(request.bytes));
  // What is live is left out, so that any idle memory that would have made room is named.
  return find_causes({.kind = request_kind::block,
                      .asker = "PyTorch",
                      .bytes = segment,
                      .card_free = std::max(std::min(limit - reserved_, segment - 1), 0LL),
                      .frameworks = {{.name = "PyTorch", .idle = reserved_ - used_, .seen = seen}},
                      .capacity = limit})
      .front();
}

}  // namespace cumemlab
