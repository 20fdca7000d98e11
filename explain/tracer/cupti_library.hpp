#pragma once

namespace cumemlab::explain {

// The handle of the CUPTI that this process should use. Throws std::runtime_error.
void* open_cupti();

}  // namespace cumemlab::explain
