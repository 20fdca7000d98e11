#pragma once

#include <map>
#include <set>

#include "replay/allocator_history.hpp"
#include "replay/allocator_model.hpp"
#include "replay/caching_settings.hpp"

namespace cumemlab {

// Which of two equal free blocks comes first. Up to May 2026 it is the one with the lower address, which for
// a segment that the recording lacks can only be guessed. Later it is the one in the older segment.
enum class tie_order { new_is_higher, new_is_lower, by_age };

struct caching_setup {
  caching_settings settings;
  tie_order order = tie_order::new_is_higher;
  bool limit_is_card = false;  // Else it is a memory fraction.
  // If the steps are just that history's.
  std::shared_ptr<const allocator_history> history;
  bool has_recorded_layout = false;  // Its segments are of the kind that these settings make.
};

// Predicts PyTorch's native caching allocator. docs/what-if.md gives the rules.
class caching_model final : public allocator_model {
 public:
  caching_model(caching_setup setup, long long limit);

  probe::step_result take(const probe::step& next) override;

  long long high_water() const override { return high_water_; }
  long long pending() const override { return 0; }
  long long largest_hole() const override;
  memory_finding explain_refusal(const probe::step& request, long long limit) override;

  long long retries() const { return retries_; }
  // Of the last block, where the recording would have it.
  long long last_address() const { return last_address_; }

 private:
  static constexpr int none = -1;
  enum class state { free, live, unmapped };
  struct piece {
    long long address = 0, bytes = 0;
    long long rank = 0;  // Its segment's, in a tie.
    int list = 0;
    int before = none, after = none;
    caching_model::state state = state::free;
    long long idle_since = 0;
  };
  struct free_key {
    long long bytes, rank, address;
    int piece;
    bool operator<(const free_key& other) const {
      return std::tie(bytes, rank, address, piece) <
             std::tie(other.bytes, other.rank, other.address, other.piece);
    }
  };
  // One stream's small or large blocks.
  struct free_list {
    std::set<free_key> free;
    std::map<long long, int> unmapped;  // By address.
    long long base = 0;                 // Of its expandable segment; 0 until it has one.
  };
  struct held_block {
    int piece = none;  // Also once a retry has freed it early.
    long long offset = probe::no_offset;
  };

  static bool is_small(int list) { return list % 2 == 1; }
  bool is_private(int list) const;
  int list_for(int stream, bool small);
  long long page_of(int list) const { return is_small(list) ? small_segment : setup_.settings.large_segment; }
  const recorded_step* recorded() const;

  int make_piece(const piece& made);
  int make_segment(int list, long long bytes, long long recorded_address, state first);
  void enlist(int place);
  void delist(int place);
  int cut(int place, long long bytes);
  int carve(int place, long long address, long long bytes);
  int settle(int place, state then);

  void make_range(int list, long long recorded_address);
  void lay_out_start();
  int place_as_recorded(const recorded_step& block);
  int allocate(int stream, long long request);
  int best_fit(int list, long long bytes);
  int grow(int list, long long bytes);
  int map_pages(int list, long long bytes);
  void free_block(int block);
  bool is_whole(int place) const { return pieces_[place].before == none && pieces_[place].after == none; }
  void release(int place);
  bool release_oversize(int list, long long bytes);
  void release_all();
  void collect_garbage();
  void add_reserved(long long bytes);

  caching_setup setup_;
  long long limit_;
  std::vector<piece> pieces_;
  std::vector<int> spare_pieces_;
  std::vector<free_list> lists_;
  std::vector<held_block> blocks_;
  std::map<int, long long> awaiting_;  // Blocks, with the step after which they only await other streams.
  std::map<long long, int> laid_out_;  // By address, while the blocks from before the history are placed.
  long long number_ = 0, segments_ = 0, large_searches_ = 0;
  long long next_address_ = 1LL << 48, first_address_ = 0, last_address_ = 0;
  long long reserved_ = 0, used_ = 0, high_water_ = 0, retries_ = 0;
};

}  // namespace cumemlab
