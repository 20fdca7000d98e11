#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "accounting/event.hpp"

namespace cumemlab::explain {

constexpr std::int64_t page_bytes = 2 << 20;

// The allocations that are alive, and their sums by device, item, owner and site.
class allocations {
 public:
  void add(const events::allocated& made, std::uint64_t serial);
  void map(const events::mapped& made, std::uint64_t serial);
  void retain(const events::handle_retained& again, std::uint64_t serial);
  void free(const events::freed& ended);
  void release(const events::handle_released& ended);
  void unmap(const events::unmapped& ended);
  // Pool and VMM memory belongs to the device, and outlives a context.
  void drop_context(handle context);

  std::optional<int> device_of_address(handle address) const;
  // Null if nothing is there.
  const events::allocated* allocation_at(handle address) const;
  std::optional<int> device_of_handle(handle allocation) const;
  void add_to(ledger& into) const;
  std::int64_t total(int device, std::optional<item> which = std::nullopt) const;
  std::int64_t allocated_by(int device, std::string_view owner) const;
  void forget_frees(int device);
  // Of one pool, or of all on the device.
  void describe_pools(int device, std::optional<handle> pool, failure_facts& into) const;
  // How many entries it keeps, which must follow what is alive.
  std::size_t size() const;

 private:
  struct block {
    events::allocated made;
    std::uint64_t serial = 0;
  };
  // A page that plain blocks fill only in part. Its slack is the account of whoever opened it.
  struct shared_page {
    std::string owner;
    std::string site;
    std::int64_t used = 0;
  };
  struct pool_use {
    std::int64_t live = 0;
    std::int64_t peak = 0;  // Since the last synchronization.
  };
  // VMM memory goes when its last handle and its last mapping have gone.
  struct reference {
    std::shared_ptr<const events::allocated> memory;
    std::uint64_t serial = 0;
    std::int64_t amount = 0;  // A handle's count, or a mapping's bytes.
  };

  void count(const events::allocated& made, int sign);
  void count_in_page(const events::allocated& made, handle page, std::int64_t bytes);
  void change_sum(int device, item which, const std::string& owner, const std::string& site,
                  std::int64_t bytes);
  void drop(reference& gone);
  const reference* mapping_at(handle address) const;

  std::unordered_map<handle, block> blocks_;
  std::unordered_map<handle, shared_page> pages_;
  std::unordered_map<handle, reference> handles_;
  std::map<handle, reference> mappings_;
  std::map<std::tuple<int, item, std::string, std::string>, std::int64_t, std::less<>> sums_;
  std::map<std::pair<int, item>, std::int64_t> totals_;
  std::map<std::pair<int, family>, std::int64_t> in_no_row_;
  std::map<std::pair<int, handle>, pool_use> pools_;
};

}  // namespace cumemlab::explain
