#pragma once

#include <cupti.h>
#include <pthread.h>

#include <bit>

#include "tracer/calls.hpp"

namespace cumemlab::explain {

template <typename Parameters>
const Parameters& parameters_of(const call& made) {
  return *static_cast<const Parameters*>(made.parameters);
}

template <typename Pointer>
handle handle_of(Pointer pointer) {
  return std::bit_cast<handle>(pointer);
}

template <typename Parameters, typename Member>
handle member_of(const void* parameters, Member Parameters::*member) {
  return handle_of(static_cast<const Parameters*>(parameters)->*member);
}

template <auto member>
[[gnu::hot]] handle subject(const void* parameters) {
  return member_of(parameters, member);
}

template <auto member>
void asks_for(tracer& /*in*/, call& made) {
  made.bytes = static_cast<std::int64_t>(member_of(made.parameters, member));
}

inline void record_allocation(tracer& in, const call& made, family which, handle key) {
  if (made.device)
    in.recorder.record(events::allocated{*made.device, made.context, which, made.owner, key, made.bytes,
                                         made.site, made.pool});
}

// One number for each stream: the default one has two handles, and the per-thread one is another on each
// thread.
inline handle stream_of(const call& made, CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD || (stream == nullptr && made.is_per_thread)) return pthread_self() | 1U;
  return stream == CU_STREAM_LEGACY ? 0 : handle_of(stream);
}

}  // namespace cumemlab::explain
