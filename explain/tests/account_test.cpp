// The events here are made up, each to show one rule. replay_test.cpp has real ones.

#include "accounting/account.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "accounting/json_forms.hpp"
#include "rows.hpp"

namespace cumemlab::explain {
namespace {

using namespace events;

constexpr handle context = 1;
constexpr handle start = 1ULL << 40U;

struct accounting : testing::Test {
  account books;
  std::int64_t meter = 0;
  counters driver{.limits = {{context, {1024, 8 * mib}}}};

  accounting() {
    apply(device_found{0, "A GPU", 4096});
    apply(call_began{0});
    apply(context_created{0, context});
    read(100 * mib);
    apply(call_ended{0, context, item::base, "", true});
  }
  // Through the log's form, so that every test also shows that an event survives it.
  void apply(const event& next) { books.apply(parse_event(event_line(next))); }
  void read(std::int64_t change) {
    apply(meter_read{0, meter += change});
    apply(counters_read{0, driver});
  }
  void measured(item which, const std::string& owner, std::int64_t change, bool clean = true) {
    apply(call_began{0});
    read(change);
    apply(call_ended{0, context, which, owner, clean});
  }
  void allocate(family which, const std::string& owner, handle key, std::int64_t bytes) {
    apply(allocated{0, context, which, owner, key, bytes});
  }
  void free(handle address) { apply(freed{address, books.events_seen()}); }
  std::int64_t total(item which) const { return books.ledger_of(0).total(which); }
  std::int64_t of(item which, const std::string& owner) const {
    return bytes_in(books.ledger_of(0), which, owner);
  }
};

TEST_F(accounting, a_new_context_is_split_into_base_stack_and_observer) {
  EXPECT_EQ(books.ledger_of(0).rows, (std::vector<row>{{item::base, "", 96 * mib - observer_estimate},
                                                       {item::stack, "", 4 * mib},
                                                       {item::observer, "", observer_estimate},
                                                       {item::unexplained, "", 0}}));
}

TEST_F(accounting, a_change_between_calls_stays_unexplained) {
  read(6 * mib);
  measured(item::streams, "cuBLAS", 2 * mib);
  EXPECT_EQ(of(item::streams, "cuBLAS"), 2 * mib);
  EXPECT_EQ(total(item::unexplained), 6 * mib);
}

TEST_F(accounting, a_call_that_overlapped_another_is_charged_nothing) {
  measured(item::graphs, "program", 24 * mib, false);
  EXPECT_EQ(total(item::graphs), 0);
  EXPECT_EQ(total(item::unexplained), 24 * mib);
}

TEST_F(accounting, what_a_counter_explains_is_not_charged_to_the_call) {
  driver.limits[context].stack = 4096;
  driver.graph_pool_reserved = 64 * mib;
  driver.graph_pool_used = 32 * mib;
  apply(allocation_node_added{0, "cuBLAS"});
  measured(item::code, "PyTorch", (12 + 64 + 2) * mib);
  EXPECT_EQ(total(item::stack), 16 * mib);
  EXPECT_EQ(of(item::graph_pool, "cuBLAS"), 32 * mib);
  EXPECT_EQ(total(item::graph_pool_idle), 32 * mib);
  EXPECT_EQ(of(item::code, "PyTorch"), 2 * mib);
}

TEST_F(accounting, the_heap_is_charged_once_and_only_with_code_that_wants_it) {
  measured(item::code, "cuBLAS", 10 * mib);
  EXPECT_EQ(total(item::heap), 0);
  apply(heap_wanted{context});
  measured(item::code, "NCCL", 100 * mib);
  EXPECT_EQ(total(item::heap), 0);
  measured(item::code, "program", 10 * mib);
  measured(item::code, "program", 10 * mib);
  EXPECT_EQ(total(item::heap), 10 * mib);
  EXPECT_EQ(of(item::code, "program"), 10 * mib);
}

TEST_F(accounting, a_launch_that_loads_its_module_is_split_into_code_and_heap) {
  apply(call_began{0});
  read(138 * mib);
  apply(heap_wanted{context});
  apply(module_loaded{context});
  read(10 * mib);
  apply(call_ended{0, context, item::code, "program", true});
  EXPECT_EQ(total(item::heap), 10 * mib);
  EXPECT_EQ(total(item::code), 138 * mib);
}

TEST_F(accounting, a_module_or_graph_of_the_heaps_size_is_not_the_heap) {
  apply(heap_wanted{context});
  measured(item::graphs, "program", 10 * mib);
  apply(call_began{0});
  read(10 * mib);
  apply(module_loaded{context});
  apply(call_ended{0, context, item::code, "program", true});
  EXPECT_EQ(total(item::heap), 0);
}

TEST_F(accounting, memory_that_comes_back_never_takes_a_row_below_zero) {
  measured(item::code, "a", 4 * mib);
  measured(item::code, "b", 4 * mib);
  measured(item::code, "b", -6 * mib);
  EXPECT_EQ(of(item::code, "a"), 2 * mib);
  measured(item::code, "b", -6 * mib);
  EXPECT_EQ(total(item::code), 0);
  EXPECT_EQ(total(item::unexplained), -4 * mib);
}

TEST_F(accounting, a_page_is_held_until_it_is_empty) {
  allocate(family::plain, "cuBLAS", start, 1024);
  allocate(family::plain, "program", start + 1024, 512);
  EXPECT_EQ(of(item::rounding, "cuBLAS"), page_bytes - 1536);
  free(start);
  EXPECT_EQ(total(item::rounding) + total(item::plain), page_bytes);
  free(start + 1024);
  EXPECT_EQ(books.live().size(), 0U);
}

TEST_F(accounting, a_pool_is_split_into_live_and_idle) {
  allocate(family::pool, "program", start, 5 * mib);
  driver.pools_reserved = 32 * mib;
  read(32 * mib);
  EXPECT_EQ(total(item::pool_idle), 27 * mib);
  free(start);
  EXPECT_EQ(total(item::pool_idle), 32 * mib);
  EXPECT_EQ(total(item::unexplained), 0);
}

TEST_F(accounting, vmm_memory_goes_with_its_last_handle_and_mapping) {
  allocate(family::vmm, "NCCL", 5, 4 * mib);
  apply(mapped{start, 4 * mib, 5});
  apply(mapped{start + 4 * mib, 4 * mib, 5});
  apply(mapped{start + 8 * mib, 4 * mib, 99});
  apply(handle_released{5, books.events_seen()});
  apply(handle_retained{start + 100, 5});
  apply(unmapped{start, 12 * mib, books.events_seen()});
  EXPECT_EQ(of(item::vmm, "NCCL"), 4 * mib);
  apply(handle_released{5, books.events_seen()});
  EXPECT_EQ(books.live().size(), 0U);
}

TEST_F(accounting, a_late_free_spares_the_next_block_at_its_address) {
  allocate(family::plain, "a", start, 2 * mib);
  const std::uint64_t began = books.events_seen();
  allocate(family::plain, "b", start, 4 * mib);
  apply(freed{start, began});
  EXPECT_EQ(total(item::plain), 4 * mib);
}

TEST_F(accounting, a_context_takes_its_own_rows_with_it) {
  allocate(family::plain, "a", start, 3 * mib);
  allocate(family::managed, "a", start * 2, 3 * mib);
  allocate(family::vmm, "a", 5, 4 * mib);
  measured(item::streams, "a", 10 * mib);
  EXPECT_EQ(books.ledger_of(0).managed, 3 * mib);
  apply(context_destroyed{context});
  apply(meter_read{0, 4 * mib});
  EXPECT_EQ(books.ledger_of(0), (ledger{0, "A GPU", false, 4 * mib, 0, {{item::vmm, "a", 4 * mib}, {}}}));
}

TEST_F(accounting, plain_blocks_and_rounding_always_make_up_the_pages_in_use) {
  std::mt19937 random(1);
  constexpr std::int64_t slot = 3 * mib + 512;
  std::map<handle, std::int64_t> alive;
  for (int step = 0; step < 3000; ++step) {
    const handle address = start + random() % 40 * slot;
    if (alive.erase(address) > 0) {
      free(address);
    } else {
      alive[address] = static_cast<std::int64_t>(1 + random() % slot);
      allocate(family::plain, step % 3 == 0 ? "a" : "b", address, alive[address]);
    }
    std::set<handle> pages;
    for (const auto& [first, bytes] : alive) {
      for (handle page = first / page_bytes; page <= (first + bytes - 1) / page_bytes; ++page)
        pages.insert(page);
    }
    ASSERT_EQ(total(item::plain) + total(item::rounding),
              static_cast<std::int64_t>(pages.size()) * page_bytes);
    ASSERT_LE(books.live().size(), 3 * alive.size() + 4);
  }
}

TEST(event_log, an_unknown_or_incomplete_event_is_refused) {
  for (const char* line : {R"({"event": "nothing"})", R"({"event": "freed"})", "{", "[]"})
    EXPECT_THROW(parse_event(line), std::invalid_argument) << line;
}

}  // namespace
}  // namespace cumemlab::explain
