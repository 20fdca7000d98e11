#include "tracer/subscription.hpp"

#include <cupti.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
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
thread_local int depth = 0;
thread_local call* open_call = nullptr;

void on_call(tracer& listener, const call_kind& kind, const CUpti_CallbackData& data) {
  if (data.callbackSite == CUPTI_API_ENTER) {
    if (depth++ > 0) return;
    const auto context = std::bit_cast<handle>(data.context);
    if (kind.subject != nullptr &&
        listener.first_uses.has_met(kind, context, kind.subject(data.functionParams)))
      return;
    call made{&kind, data.functionParams, context};
    if (listener.enter(made)) open_call = new call(std::move(made));
  } else if (depth > 0 && --depth == 0 && open_call != nullptr) {
    const std::unique_ptr<call> made(std::exchange(open_call, nullptr));
    made->parameters = data.functionParams;
    listener.leave(*made, *static_cast<const CUresult*>(data.functionReturnValue));
  }
}

void on_resource(tracer& listener, CUpti_CallbackId id, const CUpti_ResourceData& data) {
  const auto context = std::bit_cast<handle>(data.context);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return listener.end_context(context);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
    if (open_call != nullptr) listener.begin_context(*open_call, context);
    return;
  }
  const auto* loaded = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  constexpr std::string_view symbol("\0malloc\0", 8);
  listener.load_module(
      context, loaded != nullptr && loaded->pCubin != nullptr &&
                   memmem(loaded->pCubin, loaded->cubinSize, symbol.data(), symbol.size()) != nullptr);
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
  const auto require = [&](CUptiResult status) {
    if (status == CUPTI_SUCCESS) return;
    if (subscribed) CUMEMLAB_FUNCTION(cupti, cuptiUnsubscribe)(subscriber);
    if (status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
      throw std::runtime_error("CUPTI is taken by a profiler, and serves only one tool at a time");
    const char* text = "unknown error";
    CUMEMLAB_FUNCTION(cupti, cuptiGetResultString)(status, &text);
    throw std::runtime_error(std::string("CUPTI fails with ") + text +
                             "; name one that suits this driver in CUMEMLAB_CUPTI");
  };
  const auto name_of = CUMEMLAB_FUNCTION(cupti, cuptiGetCallbackName);
  const auto enable = CUMEMLAB_FUNCTION(cupti, cuptiEnableCallback);
  require(CUMEMLAB_FUNCTION(cupti, cuptiSubscribe)(&subscriber, on_callback, nullptr));
  subscribed = true;

  for (std::uint32_t id = 1; id < kinds_by_id.size(); ++id) {
    const char* name = nullptr;
    if (name_of(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || name == nullptr) continue;
    kinds_by_id[id] = find_call_kind(name);
    if (kinds_by_id[id] != nullptr) require(enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id));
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
