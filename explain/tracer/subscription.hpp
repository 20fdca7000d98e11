#pragma once

#include "tracer/tracer.hpp"

namespace cumemlab::explain {

// Has CUPTI tell the tracer of every call in calls.hpp. Throws std::runtime_error with the reason it cannot.
void subscribe(tracer& listener);

// For the child of a fork, which has the tracer's locks but not its threads.
void ignore_callbacks();

// The handle of the CUPTI that this process should use. Throws std::runtime_error.
void* open_cupti();

}  // namespace cumemlab::explain
