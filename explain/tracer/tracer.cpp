#include "tracer/tracer.hpp"

#include <cuda.h>

#include "tracer/caller.hpp"
#include "tracer/calls.hpp"

namespace cumemlab::explain {
namespace {

using namespace std::chrono_literals;

// A pool call that returns sooner has not gone to the kernel module for memory.
constexpr auto quick_call = 20us;

call_queue::clock::duration time_limit_for(const call_kind& kind) {
  if (kind.cost != cost::measured) return 100ms;
  return kind.item == item::base ? 10s : 500ms;
}

std::string failure_label(const call& made) {
  std::string label(made.kind->name.substr(0, made.kind->name.find('_')));
  if (made.bytes > 0) label += " of " + std::to_string(made.bytes) + " bytes";
  return made.owner.empty() ? label : label + " by " + made.owner;
}

}  // namespace

bool tracer::enter(call& made) {
  const call_kind& kind = *made.kind;
  if (kind.has_owner) made.owner = calling_owner();

  std::unique_lock lock(mutex);
  if (stopped) return false;
  made.device = recorder.account().device_of_context(made.context);
  if (kind.before != nullptr) kind.before(*this, made);
  if (made.device && kind.cost != cost::none) {
    made.ticket = queue.take(lock, *made.device, kind.cost == cost::measured, time_limit_for(kind));
    if (kind.item == item::base) recorder.expect_context(*made.device);
    if (kind.cost == cost::measured && recorder.knows(*made.device)) {
      made.clean = recorder.read(*made.device);
      recorder.record(events::call_began{*made.device});
    }
  } else if (!made.device && made.bytes > 0 && made.context != 0) {
    recorder.note("some allocations were made in a context whose creation was not seen, such as a green one");
  }
  made.began = recorder.account().events_seen();
  made.start = call_queue::clock::now();
  return true;
}

void tracer::leave(call& made, int status) {
  const call_kind& kind = *made.kind;
  const bool quick = call_queue::clock::now() - made.start < quick_call;
  const std::lock_guard lock(mutex);
  const bool alone = made.ticket && queue.finish(*made.ticket);
  if (stopped) return;
  if (status == CUDA_SUCCESS && kind.succeeded != nullptr) kind.succeeded(*this, made);
  // Until a launch has succeeded, another thread's or the next try may be the one that loads the code.
  if (status == CUDA_SUCCESS && kind.subject != nullptr)
    first_uses.remember(kind, made.context, kind.subject(made.parameters));
  if (!made.ticket || !recorder.knows(*made.device)) return;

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

void tracer::begin_context(call& made, handle context) {
  const std::lock_guard lock(mutex);
  if (stopped || !made.device || made.kind->item != item::base || made.made_context) return;
  made.made_context = true;
  recorder.add_context(*made.device, context);
  if (recorder.knows(*made.device) && recorder.read_meter(*made.device))
    recorder.record(events::context_ready{context});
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

void tracer::load_module(handle context, bool refers_to_malloc) {
  const std::lock_guard lock(mutex);
  const std::optional<int> device = recorder.account().device_of_context(context);
  if (stopped || !device || !recorder.knows(*device)) return;
  if (refers_to_malloc) recorder.record(events::heap_wanted{context});
  if (recorder.account().wants_heap(context) && recorder.read_meter(*device))
    recorder.record(events::module_loaded{context});
}

void tracer::fail(const std::string& cause) {
  const std::lock_guard lock(mutex);
  stopped = true;
  failure = "tracing stopped early: " + cause;
  recorder.note(failure);
}

void tracer::sample() {
  const std::lock_guard lock(mutex);
  for (const int device : recorder.known_devices()) {
    if (stopped || queue.is_busy(device)) continue;
    recorder.read(device);
    recorder.publish(device);
  }
}

std::vector<ledger> tracer::ledgers(const char* mark, bool last) {
  recorder.driver().wait_until_idle();
  std::unique_lock lock(mutex);
  if (!failure.empty()) throw std::runtime_error(failure);
  std::vector<ledger> all;
  for (const int device : recorder.known_devices()) {
    if (!stopped) {
      const call_queue::ticket ticket = queue.take(lock, device, true, 500ms);
      recorder.change_watched(device);
      if (!recorder.read(device) && mark != nullptr)
        recorder.note("the driver was busy at some marks, so their stack and pool rows may be out of date");
      queue.finish(ticket);
      recorder.publish(device, mark != nullptr ? occasion::mark : occasion::change,
                       mark != nullptr ? mark : "");
    }
    all.push_back(recorder.account().ledger_of(device));
  }
  stopped = stopped || last;
  return all;
}

}  // namespace cumemlab::explain
