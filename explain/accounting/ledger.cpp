#include "accounting/ledger.hpp"

#include <array>
#include <stdexcept>

namespace cumemlab::explain {
namespace {

constexpr const char* allocations = "allocations";
constexpr const char* context = "context";
constexpr const char* context_end = "ending the context";

constexpr auto descriptions = std::to_array<item_description>({
    {"plain", allocations, "computed", "cudaFree", "eager_allocation"},
    {"rounding", allocations, "computed", "emptying the 2 MiB page", "malloc_granularity"},
    {"pool", allocations, "computed", "cudaFreeAsync, then a trim", "pool_release_threshold"},
    {"pool_idle", allocations, "measured", "cudaMemPoolTrimTo", "pool_survivors"},
    {"graph_pool", allocations, "measured", "destroying the graph, then a trim", "graph_memory_nodes"},
    {"graph_pool_idle", allocations, "measured", "cudaDeviceGraphMemTrim", "graph_memory_nodes"},
    {"vmm", allocations, "computed", "cuMemUnmap and cuMemRelease", "vmm_sleep_wake"},
    {"arrays", allocations, "measured", "cudaFreeArray", ""},
    {"base", context, "measured", context_end, "context_growth"},
    {"stack", context, "computed", "lowering cudaLimitStackSize", "stack_reservation"},
    {"code", context, "measured", "unloading it, in part", "context_growth"},
    {"graphs", context, "measured", context_end, "graph_reservation"},
    {"streams", context, "measured", context_end, "stream_memory"},
    {"heap", context, "measured", context_end, "device_heap"},
    {"observer", context, "estimated", "running without explain", ""},
    {"unexplained", "unexplained", "computed", "", ""},
});
static_assert(descriptions.size() == static_cast<std::size_t>(item::unexplained) + 1);

}  // namespace

std::span<const item_description> item_descriptions() { return descriptions; }

const item_description& describe(item which) { return descriptions.at(static_cast<std::size_t>(which)); }

item item_named(std::string_view name) {
  for (std::size_t i = 0; i < descriptions.size(); ++i) {
    if (descriptions.at(i).name == name) return static_cast<item>(i);
  }
  throw std::invalid_argument("unknown item \"" + std::string(name) + "\"");
}

std::int64_t ledger::total(item which) const {
  std::int64_t sum = 0;
  for (const row& each : rows) sum += each.item == which ? each.bytes : 0;
  return sum;
}

}  // namespace cumemlab::explain
