#pragma once

#include <functional>
#include <string_view>

namespace cumemlab::explain {

// Only Python can ask PyTorch how much of its memory is in tensors. `take_answer` gets the JSON of
// ask_pytorch.py. Not for use inside a callback.
void prepare_to_ask_pytorch(bool with_sites, std::function<void(std::string_view)> take_answer);

// Has the main thread ask between two statements, as it runs a signal handler, so Python's lock is not taken.
// Unless it is urgent, asking takes at most a fiftieth of the time. Returns false if an earlier question has
// gone unanswered for a second.
bool ask_pytorch_soon(bool is_urgent);

// For a thread that holds Python's lock.
void ask_pytorch_now();

}  // namespace cumemlab::explain
