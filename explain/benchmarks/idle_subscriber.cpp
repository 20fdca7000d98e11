// The floor under the tracer's cost: CUPTI calls back for the same calls, and the callback does nothing.

#include <cupti.h>

#include "tracer/calls.hpp"
#include "tracer/subscription.hpp"
#include "tracer/system.hpp"

extern "C" int InitializeInjection() {  // NOLINT(readability-identifier-naming)
  using namespace cumemlab::explain;
  void* cupti = open_cupti();
  CUpti_SubscriberHandle subscriber = nullptr;
  CUMEMLAB_FUNCTION(cupti, cuptiSubscribe)
  (
      &subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  for (std::uint32_t id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; ++id) {
    const char* name = nullptr;
    if (CUMEMLAB_FUNCTION(cupti, cuptiGetCallbackName)(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) !=
        CUPTI_SUCCESS)
      continue;
    if (const call_kind* kind = find_call_kind(name);
        kind != nullptr && !kind->is_only_timed() && !kind->only_to_record)
      CUMEMLAB_FUNCTION(cupti, cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
  return 1;
}
