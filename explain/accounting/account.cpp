#include "accounting/account.hpp"

#include <algorithm>
#include <utility>

namespace cumemlab::explain {
namespace {

template <typename... Functions>
struct overloaded : Functions... {
  using Functions::operator()...;
};
template <typename... Functions>
overloaded(Functions...) -> overloaded<Functions...>;

std::int64_t in_whole_pages(std::int64_t bytes) { return (bytes + page_bytes - 1) / page_bytes * page_bytes; }

// Memory that comes back is taken from the caller's row first, and never leaves a row below zero.
void give_back(auto& rows, const events::call_ended& call, std::int64_t bytes) {
  for (const bool own : {true, false}) {
    for (auto& [key, held] : rows) {
      if (std::get<0>(key) != call.item || (std::get<1>(key) == call.owner) != own) continue;
      const std::int64_t part = std::min(held, bytes);
      held -= part;
      bytes -= part;
    }
  }
}

}  // namespace

void account::apply(const event& next) {
  using namespace events;
  const std::uint64_t serial = ++events_seen_;
  std::visit(
      overloaded{
          [&](const device_found& found) { devices_[found.device].facts = found; },
          [&](const context_created& made) { contexts_[made.context] = {made.device}; },
          [&](const context_destroyed& ended) {
            contexts_.erase(ended.context);
            for (auto& device : devices_) device.second.counters.limits.erase(ended.context);
            live_.drop_context(ended.context);
          },
          [&](const allocated& made) { live_.add(made, serial); },
          [&](const freed& ended) { live_.free(ended); },
          [&](const handle_released& ended) { live_.release(ended); },
          [&](const unmapped& ended) { live_.unmap(ended); },
          [&](const mapped& made) { live_.map(made, serial); },
          [&](const handle_retained& again) { live_.retain(again, serial); },
          [&](const allocation_node_added& node) { devices_[node.device].graph_owners.insert(node.owner); },
          [&](const heap_wanted& by) {
            if (contexts_.contains(by.context)) contexts_[by.context].wants_heap = true;
          },
          [&](const module_loaded& in) {
            if (const auto device = device_of_context(in.context); device && devices_.contains(*device))
              devices_[*device].unexplained_before_heap = unexplained_on(*device);
          },
          [&](const context_ready& made) {
            if (const auto device = device_of_context(made.context))
              contexts_[made.context].meter_when_ready = devices_[*device].meter;
          },
          [&](const meter_read& read) { devices_[read.device].meter = read.bytes; },
          [&](const counters_read& read) { devices_[read.device].counters = read.counters; },
          [&](const call_began& call) {
            device_account& device = devices_[call.device];
            device.limits_before_call = device.counters.limits;
            device.unexplained_before_heap = device.unexplained_before_call = unexplained_on(call.device);
          },
          [&](const call_ended& call) { settle(call); },
          [&](const synchronized& on) { live_.forget_frees(on.device); },
          [&](const pytorch_asked& answer) { take(answer); },
          [&](const allocator_asked& answer) {
            devices_[answer.device].allocators[answer.counters.framework] = answer.counters;
          },
          [](const refused& /*call*/) {},
      },
      next);
}

// A MemPool can get its segments from another library, in whose row they then are.
void account::take(events::pytorch_asked answer) {
  for (const events::pytorch_segment& each : answer.private_segments) {
    const events::allocated* block = live_.allocation_at(each.address);
    if (block != nullptr && block->owner == pytorch) continue;
    answer.reserved -= each.bytes;
    answer.tensors -= each.tensors;
  }
  devices_[answer.device].pytorch = std::move(answer);
}

void account::settle(const events::call_ended& call) {
  if (!call.clean || !contexts_.contains(call.context)) return;
  context_account& context = contexts_[call.context];
  device_account& device = devices_[call.device];
  const std::int64_t unexplained = unexplained_on(call.device);
  std::int64_t cost = unexplained - device.unexplained_before_call;

  if (call.item != item::base &&
      device.counters.limits[call.context].stack > device.limits_before_call[call.context].stack)
    context.stack_site = call.site;

  // With eager loading, the call that creates a context goes on to load code into it.
  if (const auto ready = std::exchange(context.meter_when_ready, std::nullopt);
      ready && call.item == item::base && device.meter > *ready) {
    context.measured[{item::code, "", ""}] += device.meter - *ready;
    cost -= device.meter - *ready;
  }

  // The first launch that needs the heap takes its limit and a page, after loading any module. No call says
  // which launch that is, so it is known by its size.
  const std::int64_t limit = in_whole_pages(device.counters.limits[call.context].heap);
  const std::int64_t growth = std::min(cost, unexplained - device.unexplained_before_heap);
  if (call.item == item::code && context.wants_heap && limit > 0 && growth >= limit &&
      growth <= limit + 2 * page_bytes) {
    const std::int64_t heap = std::min(growth, limit + page_bytes);
    if (context.measured.try_emplace({item::heap, "", call.site}, heap).second) cost -= heap;
  }
  if (cost > 0) context.measured[{call.item, call.item == item::base ? "" : call.owner, call.site}] += cost;
  if (cost < 0) give_back(context.measured, call, -cost);
}

std::vector<handle> account::contexts_on(int device) const {
  std::vector<handle> all;
  for (const auto& [context, state] : contexts_) {
    if (state.device == device) all.push_back(context);
  }
  return all;
}

std::optional<int> account::device_of_context(handle context) const {
  const auto found = contexts_.find(context);
  return found == contexts_.end() ? std::nullopt : std::optional(found->second.device);
}

template <typename Take>
void account::for_each_other(int device, Take take) const {
  const device_account& state = devices_.at(device);
  const counters& read = state.counters;
  const std::string none;
  take(item::pool_idle, none, none,
       std::max<std::int64_t>(read.pools_reserved - live_.total(device, item::pool), 0));
  // The driver has one such pool for each device, and does not say whose graphs use it.
  const std::int64_t used = std::min(read.graph_pool_used, read.graph_pool_reserved);
  take(item::graph_pool, state.graph_owners.size() == 1 ? *state.graph_owners.begin() : none, none, used);
  take(item::graph_pool_idle, none, none, read.graph_pool_reserved - used);
  for (const auto& [context, its] : contexts_) {
    if (its.device != device) continue;
    for (const auto& [key, bytes] : its.measured)
      take(std::get<0>(key), std::get<1>(key), std::get<2>(key), bytes);
    take(item::observer, none, none, observer_estimate);
    if (const auto limits = read.limits.find(context); limits != read.limits.end())
      take(item::stack, none, its.stack_site,
           in_whole_pages(limits->second.stack * state.facts.resident_threads));
  }
}

std::int64_t account::unexplained_on(int device) const {
  std::int64_t rest = devices_.at(device).meter - live_.total(device);
  for_each_other(device, [&](item /*which*/, const auto& /*owner*/, const auto& /*site*/,
                             std::int64_t bytes) { rest -= bytes; });
  return rest;
}

ledger account::ledger_of(int device, const site_namer& name_of) const {
  const device_account& state = devices_.at(device);
  ledger made{.device = device,
              .gpu = state.facts.gpu,
              .device_wide = state.facts.device_wide,
              .meter = state.meter,
              .card = state.facts.card,
              .capacity = state.facts.capacity};
  live_.add_to(made);
  for_each_other(device,
                 [&](item which, const std::string& owner, const std::string& site, std::int64_t bytes) {
                   if (bytes != 0) made.sites.push_back({which, owner, site, bytes});
                 });
  std::map<std::pair<item, std::string>, std::int64_t> rows;
  for (const site_row& each : made.sites) rows[{each.item, each.owner}] += each.bytes;
  for (const auto& [key, bytes] : rows) made.rows.push_back({key.first, key.second, bytes});
  made.rows.push_back({item::unexplained, "", unexplained_on(device)});

  std::erase_if(made.sites, [](const site_row& each) { return each.site.empty(); });
  rename_sites(made.sites, name_of);
  for (const auto& [framework, counters] : state.allocators) made.allocators.push_back(counters);
  // An answer from before PyTorch last took or returned memory says nothing of now.
  if (state.pytorch.reserved > 0 && state.pytorch.reserved == made.allocated_by(pytorch)) {
    made.tensors = state.pytorch.tensors;
    made.tensor_sites = state.pytorch.sites;
  }
  return made;
}

failure_facts account::facts_of(const events::refused& call) const {
  failure_facts facts = call.facts;
  live_.describe_pools(call.device, facts.pool_limit > 0 ? std::optional(call.pool) : std::nullopt, facts);
  return facts;
}

}  // namespace cumemlab::explain
