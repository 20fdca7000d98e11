#include "tracer/subscription.hpp"

#include <cupti.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <memory>
#include <utility>

#include "tracer/calls.hpp"
#include "tracer/system.hpp"

namespace cumemlab::explain {
namespace {

// By callback id. Ids are looked up by name, so that the program's own CUPTI may be any version.
std::array<const call_kind*, 2048> kinds_by_id{};
std::atomic<tracer*> listening = nullptr;

// Plain data, since CUDA is also called while a thread's objects are being destroyed.
struct thread_state {
  int depth;
  call* open_call;
  const pool_route* quick_route;  // Of an open pool allocation that may need only the log.
  call_queue::clock::rep call_start;
};
thread_local thread_state this_thread{};

bool is_timed(const tracer& listener, const call_kind& kind) {
  return listener.watches_stalls && (kind.wait != wait::none || kind.item == item::code);
}

bool is_followed(const tracer& listener, const call_kind& kind) {
  return !kind.is_only_timed() && (!kind.only_to_record || listener.scenarios);
}

pool_request request_of(const call_kind& kind, const CUpti_CallbackData& data, bool has_address) {
  pool_request request = kind.requested(data.functionParams, has_address);
  request.context = std::bit_cast<handle>(data.context);
  return request;
}

call call_of(const call_kind& kind, const CUpti_CallbackData& data) {
  return {.kind = &kind,
          .parameters = data.functionParams,
          .context = std::bit_cast<handle>(data.context),
          .is_per_thread = std::string_view(data.functionName).ends_with("_ptsz")};
}

// A free is in the log before its call, since by its return another thread may have the address.
bool enters_quickly(tracer& listener, const call_kind& kind, const CUpti_CallbackData& data,
                    thread_state& thread) {
  if (!listener.pool_log.has_routes()) return false;
  const pool_request request = request_of(kind, data, false);
  if (!kind.allocates_from_pool()) return listener.pool_log.add({request.address});
  thread.quick_route = listener.pool_log.route_of(request);
  if (thread.quick_route != nullptr) thread.call_start = call_queue::clock::now().time_since_epoch().count();
  return thread.quick_route != nullptr;
}

// One that failed, or may have grown its pool, is accounted for after all.
void leave_quickly(tracer& listener, const call_kind& kind, const CUpti_CallbackData& data,
                   const pool_route& route, call_queue::clock::time_point start) {
  const CUresult status = *static_cast<const CUresult*>(data.functionReturnValue);
  if (status == CUDA_SUCCESS && call_queue::clock::now() - start < quick_call) {
    const pool_request request = request_of(kind, data, true);
    if (request.bytes == 0 ||
        listener.pool_log.add({request.address, request.bytes, route, current_caller()}))
      return;
  }
  call made = call_of(kind, data);
  if (!listener.enter(made)) return;
  made.start = start;
  listener.leave(made, status);
}

void on_entry(tracer& listener, const call_kind& kind, const CUpti_CallbackData& data, thread_state& thread) {
  if (kind.requested != nullptr && enters_quickly(listener, kind, data, thread)) return;
  const auto context = std::bit_cast<handle>(data.context);
  const bool is_new = kind.subject == nullptr
                          ? is_followed(listener, kind)
                          : !listener.first_uses.has_met(kind, context, kind.subject(data.functionParams));
  if (is_new) {
    call made = call_of(kind, data);
    if (listener.enter(made)) thread.open_call = new call(std::move(made));
  }
  if (!is_timed(listener, kind)) return;
  if (kind.wait == wait::queues || kind.wait == wait::copies)
    listener.queued.fetch_add(1, std::memory_order_relaxed);
  thread.call_start = call_queue::clock::now().time_since_epoch().count();
}

void on_return(tracer& listener, const call_kind& kind, const CUpti_CallbackData& data,
               thread_state& thread) {
  using clock = call_queue::clock;
  const clock::time_point start{clock::duration(thread.call_start)};
  if (thread.quick_route != nullptr)
    return leave_quickly(listener, kind, data, *std::exchange(thread.quick_route, nullptr), start);
  const clock::duration lasted = is_timed(listener, kind) ? clock::now() - start : clock::duration{};
  const bool loads_code = thread.open_call != nullptr && kind.cost == cost::measured;
  if (thread.open_call != nullptr) {
    const std::unique_ptr<call> made(std::exchange(thread.open_call, nullptr));
    made->parameters = data.functionParams;
    listener.leave(*made, *static_cast<const CUresult*>(data.functionReturnValue));
  }
  if (lasted < shortest_stall || (!loads_code && kind.wait == wait::none)) return;
  call made = call_of(kind, data);
  made.start = start;
  listener.note_stall(made, loads_code, lasted);
}

void on_call(tracer& listener, const call_kind& kind, const CUpti_CallbackData& data) {
  thread_state& thread = this_thread;
  if (data.callbackSite == CUPTI_API_ENTER) {
    if (thread.depth++ == 0) on_entry(listener, kind, data, thread);
  } else if (thread.depth > 0 && --thread.depth == 0) {
    on_return(listener, kind, data, thread);
  }
}

void on_resource(tracer& listener, CUpti_CallbackId id, const CUpti_ResourceData& data) {
  const auto context = std::bit_cast<handle>(data.context);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return listener.end_context(context);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
    if (call* open = this_thread.open_call) listener.begin_context(*open, context);
    return;
  }
  const auto* loaded = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  const bool has_code = loaded != nullptr && loaded->pCubin != nullptr;
  listener.load_module(context, has_code ? std::string_view(loaded->pCubin, loaded->cubinSize) : "");
}

void on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  tracer* listener = listening.load(std::memory_order_acquire);
  const tracer_entry entry;
  if (listener == nullptr || !entry) return;
  const int program_errno = errno;
  try {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      on_resource(*listener, id, *static_cast<const CUpti_ResourceData*>(data));
    } else if (id < kinds_by_id.size() && kinds_by_id[id] != nullptr) {
      on_call(*listener, *kinds_by_id[id], *static_cast<const CUpti_CallbackData*>(data));
    }
  } catch (const std::exception& error) {
    ignore_callbacks();
    listener->fail(error.what());
  }
  errno = program_errno;
}

}  // namespace

void subscribe(tracer& listener) {
  void* cupti = open_cupti();
  CUpti_SubscriberHandle subscriber = nullptr;
  bool subscribed = false;
  std::array<char, 128> holder{};
  const auto require = [&](CUptiResult status) {
    if (status == CUPTI_SUCCESS) return;
    if (subscribed) CUMEMLAB_FUNCTION(cupti, cuptiUnsubscribe)(subscriber);
    if (status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
      throw std::runtime_error("CUPTI is taken by a profiler" +
                               (holder[0] == 0 ? "" : " (" + std::string(holder.data()) + ")") +
                               ", and serves only one tool at a time");
    const char* text = "unknown error";
    CUMEMLAB_FUNCTION(cupti, cuptiGetResultString)(status, &text);
    throw std::runtime_error(std::string("CUPTI fails with ") + text +
                             "; name one that suits this driver in CUMEMLAB_CUPTI");
  };
  const auto name_of = CUMEMLAB_FUNCTION(cupti, cuptiGetCallbackName);
  const auto enable = CUMEMLAB_FUNCTION(cupti, cuptiEnableCallback);
  // CUpti_SubscriberParams, which older toolkits lack. With it each of two tools learns the other's name.
  struct subscriber_names {
    std::size_t size = sizeof(subscriber_names);
    const char* own = "cumemlab explain";
    char* other;
    std::size_t room;
  } names{.other = holder.data(), .room = holder.size() - 1};
  using named_subscribe =
      CUptiResult (*)(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*, subscriber_names*);
  const auto subscribe_by_name = reinterpret_cast<named_subscribe>(dlsym(cupti, "cuptiSubscribe_v2"));
  require(subscribe_by_name != nullptr
              ? subscribe_by_name(&subscriber, on_callback, nullptr, &names)
              : CUMEMLAB_FUNCTION(cupti, cuptiSubscribe)(&subscriber, on_callback, nullptr));
  subscribed = true;

  for (std::uint32_t id = 1; id < kinds_by_id.size(); ++id) {
    const char* name = nullptr;
    if (name_of(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || name == nullptr) continue;
    const call_kind* kind = kinds_by_id[id] = find_call_kind(name);
    if (kind != nullptr && (is_followed(listener, *kind) || is_timed(listener, *kind)))
      require(enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id));
  }
  for (const auto id : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                        CUPTI_CBID_RESOURCE_MODULE_LOADED})
    require(enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id));
  // The names past the last one left an error behind, which the program might take for its own.
  CUMEMLAB_FUNCTION(cupti, cuptiGetLastError)();
  listening = &listener;
}

void ignore_callbacks() { listening = nullptr; }

}  // namespace cumemlab::explain
