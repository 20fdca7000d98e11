#include "tracer/tracer.hpp"

#include <cuda.h>

#include <bit>

#include "tracer/caller.hpp"
#include "tracer/calls.hpp"

namespace cumemlab::explain {
namespace {

using namespace std::chrono_literals;

// A pool call that returns sooner has not gone to the kernel module for memory.
constexpr auto quick_call = 20us;

std::uint64_t key_of(const call_kind& kind, handle context, handle subject) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  return (std::bit_cast<std::uint64_t>(&kind) * odd + context) * odd + subject;
}

turns::clock::duration patience_for(const call_kind& kind) {
  if (kind.cost != cost::measured) return 100ms;
  return kind.item == item::base ? 10s : 500ms;
}

std::string failure_label(const call& made) {
  std::string label(made.kind->name.substr(0, made.kind->name.find('_')));
  if (made.bytes > 0) label += " of " + std::to_string(made.bytes) + " bytes";
  return made.owner.empty() ? label : label + " by " + made.owner;
}

}  // namespace

bool first_uses::is_first(const call_kind& kind, handle context, handle subject) {
  const std::lock_guard lock(mutex_);
  return seen_.insert(key_of(kind, context, subject)).second;
}

void first_uses::forget(const call_kind& kind, handle context, handle subject) {
  const std::lock_guard lock(mutex_);
  seen_.erase(key_of(kind, context, subject));
}

void first_uses::forget_all() {
  const std::lock_guard lock(mutex_);
  seen_.clear();
}

bool tracer::enter(call& made) {
  const call_kind& kind = *made.kind;
  if (kind.subject != nullptr && !first_uses.is_first(kind, made.context, kind.subject(made.parameters)))
    return false;
  if (kind.has_owner) made.owner = calling_owner();

  std::unique_lock lock(mutex);
  if (stopped) return false;
  made.device = recorder.account().device_of_context(made.context);
  if (kind.before != nullptr) kind.before(*this, made);
  if (made.device && kind.cost != cost::none) {
    made.turn = turns.take(lock, *made.device, kind.cost == cost::measured, patience_for(kind));
    if (kind.item == item::base) recorder.expect_context(*made.device);
    if (kind.cost == cost::measured && recorder.knows(*made.device)) {
      made.clean = recorder.read(*made.device);
      recorder.record(events::call_began{*made.device});
    }
  } else if (!made.device && made.bytes > 0 && made.context != 0) {
    recorder.note("some allocations were made in a context whose creation was not seen, such as a green one");
  }
  made.began = recorder.account().events_seen();
  made.start = turns::clock::now();
  return true;
}

void tracer::leave(call& made, int status) {
  const call_kind& kind = *made.kind;
  const bool quick = turns::clock::now() - made.start < quick_call;
  const std::lock_guard lock(mutex);
  const bool alone = made.turn && turns.finish(*made.turn);
  if (stopped) return;
  if (status == CUDA_SUCCESS && kind.succeeded != nullptr) kind.succeeded(*this, made);
  // A launch that failed will load its code at the next try.
  if (status != CUDA_SUCCESS && kind.subject != nullptr)
    first_uses.forget(kind, made.context, kind.subject(made.parameters));
  if (made.wants_heap) recorder.record(events::heap_wanted{made.context});
  if (!made.turn || !recorder.knows(*made.device)) return;

  const bool out_of_memory = status == CUDA_ERROR_OUT_OF_MEMORY;
  if (kind.cost == cost::pooled && quick && !out_of_memory) return;
  // A context is the largest cost of all, and there is no second chance to measure it.
  const bool complete =
      kind.item == item::base && made.clean ? recorder.read(*made.device, 5s) : recorder.read(*made.device);
  if (kind.cost == cost::measured) {
    recorder.end_call({*made.device, made.context, kind.item, made.owner, made.clean && complete && alone});
  }
  if (out_of_memory) {
    recorder.publish(*made.device, occasion::failure, failure_label(made));
  } else {
    recorder.publish(*made.device);
  }
}

void tracer::end_context(handle context) {
  first_uses.forget_all();
  const std::lock_guard lock(mutex);
  if (stopped) return;
  if (const auto device = recorder.account().device_of_context(context); device && recorder.knows(*device))
    recorder.publish(*device);
  recorder.record(events::context_destroyed{context});
  recorder.driver().wait_until_idle();
}

void tracer::want_heap(handle context) {
  const std::lock_guard lock(mutex);
  if (stopped) return;
  if (const auto device = recorder.account().device_of_context(context); device && recorder.knows(*device))
    recorder.read_meter(*device);
  recorder.record(events::heap_wanted{context});
}

void tracer::sample() {
  const std::lock_guard lock(mutex);
  for (const int device : recorder.known_devices()) {
    if (stopped || turns.is_busy(device)) continue;
    recorder.read(device);
    recorder.publish(device);
  }
}

std::vector<ledger> tracer::ledgers(const char* mark, bool last) {
  std::unique_lock lock(mutex);
  std::vector<ledger> all;
  for (const int device : recorder.known_devices()) {
    if (!stopped) {
      const turns::ticket turn = turns.take(lock, device, true, 500ms);
      recorder.driver().wait_until_idle();
      recorder.change_watched(device);
      recorder.read(device);
      turns.finish(turn);
      recorder.publish(device, mark != nullptr ? occasion::mark : occasion::change,
                       mark != nullptr ? mark : "");
    }
    all.push_back(recorder.account().ledger_of(device));
  }
  stopped = stopped || last;
  return all;
}

}  // namespace cumemlab::explain
