#pragma once

#include "tracer/tracer.hpp"

namespace cumemlab::explain {

// Has CUPTI tell the tracer of every call in calls.hpp. Throws std::runtime_error with the reason it cannot.
void subscribe(tracer& listener);

// For the child of a fork, which has the tracer's locks but not its threads.
void ignore_callbacks();

}  // namespace cumemlab::explain
