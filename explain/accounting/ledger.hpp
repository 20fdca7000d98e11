#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cumemlab::explain {

// In the order of a printed ledger.
enum class item {
  plain,
  rounding,
  pool,
  pool_idle,
  graph_pool,
  graph_pool_idle,
  vmm,
  arrays,
  base,
  stack,
  code,
  graphs,
  streams,
  heap,
  observer,
  unexplained,
};

// What a program asks for by size.
constexpr bool is_block(item which) {
  return which == item::plain || which == item::pool || which == item::vmm;
}

struct item_description {
  const char* name;
  std::string_view section;
  const char* basis;
};

// In the order of the enum.
inline constexpr auto item_descriptions = std::to_array<item_description>({
    {"plain", "allocations", "computed"},
    {"rounding", "allocations", "computed"},
    {"pool", "allocations", "computed"},
    {"pool_idle", "allocations", "measured"},
    {"graph_pool", "allocations", "measured"},
    {"graph_pool_idle", "allocations", "measured"},
    {"vmm", "allocations", "computed"},
    {"arrays", "allocations", "measured"},
    {"base", "context", "measured"},
    {"stack", "context", "computed"},
    {"code", "context", "measured"},
    {"graphs", "context", "measured"},
    {"streams", "context", "measured"},
    {"heap", "context", "measured"},
    {"observer", "context", "estimated"},
    {"unexplained", "unexplained", "computed"},
});
static_assert(item_descriptions.size() == static_cast<std::size_t>(item::unexplained) + 1);

inline const item_description& describe(item which) {
  return item_descriptions.at(static_cast<std::size_t>(which));
}
// Throws std::invalid_argument.
item item_named(std::string_view name);

struct advice {
  std::string freed_by;
  std::string experiment;  // That shows it; empty if none does.
};
using advice_by_item = std::map<std::string, advice>;

struct row {
  explain::item item = item::unexplained;
  std::string owner;  // The library that asked; empty where none did.
  std::int64_t bytes = 0;

  bool operator==(const row&) const = default;
};

// A row's share that one place in the program asked for.
struct site_row {
  explain::item item = item::unexplained;
  std::string owner;
  std::string site;
  std::int64_t bytes = 0;

  bool operator==(const site_row&) const = default;
};

constexpr std::size_t most_sites = 200;
constexpr const char* other_sites = "(other sites)";
// Largest first. Beyond most_sites, each row's smaller ones are put together.
void sort_sites(std::vector<site_row>& sites);

// A native site goes by a number until a thread that may read files has found its function's name.
constexpr char unnamed_site = '\1';
inline bool is_unnamed(std::string_view site) { return site.starts_with(unnamed_site); }
using site_namer = std::function<std::string(const std::string& site)>;
// Of those that are unnamed. Puts together the ones that then have one name, and sorts them all.
void rename_sites(std::vector<site_row>& sites, const site_namer& name_of);

constexpr const char* pytorch = "PyTorch";

// What a framework's allocator has counted since it started.
struct allocator_counters {
  std::string framework;
  std::int64_t reserved = 0;
  std::int64_t live_peak = -1;  // Negative if it keeps none.
  std::int64_t retries = 0;
  std::int64_t live = -1;          // Negative if it is not known.
  std::int64_t limit = 0;          // Its own; 0 if it has none.
  std::int64_t awaiting_peak = 0;  // How far blocks that awaited other streams raised its peak.
  bool has_recovered = false;      // It has met a request since its last refusal.

  bool operator==(const allocator_counters&) const = default;
};

// One process's memory on one device. The rows add up to the meter.
struct ledger {
  int device = 0;
  std::string gpu;
  bool device_wide = false;  // The meter counts other processes too.
  std::int64_t meter = 0;
  std::int64_t managed = 0;  // Asked for as managed memory, which is in no row.
  std::vector<row> rows;

  // The rest is detail, and no part of the sum.
  std::string card;           // Tells one GPU from another, across processes and hosts.
  std::int64_t pinned = 0;    // Host memory.
  std::int64_t tensors = -1;  // Of PyTorch's allocations; the rest is its cache. Negative if it is not known.
  std::vector<site_row> sites;
  std::vector<site_row> tensor_sites;
  std::vector<allocator_counters> allocators;  // As each last answered.
  std::int64_t capacity = 0;                   // Of the card; 0 if it is not known.

  std::int64_t total(item which) const;
  // In the blocks that it asked for, or that anyone did if it is empty.
  std::int64_t allocated_by(const std::string& owner) const;
  // PyTorch's; negative if it is not known.
  std::int64_t cache() const { return tensors < 0 ? -1 : allocated_by(pytorch) - tensors; }
  bool has_row(item which, const std::string& owner) const;
  // Null if that framework has not answered.
  const allocator_counters* counters_of(std::string_view framework) const;
  bool operator==(const ledger&) const = default;
};

}  // namespace cumemlab::explain
