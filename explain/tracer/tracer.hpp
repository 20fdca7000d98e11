#pragma once

#include <set>
#include <thread>

#include "tracer/call_queue.hpp"
#include "tracer/first_uses.hpp"
#include "tracer/recorder.hpp"

namespace cumemlab::explain {

// One driver call, from its entry to its return.
struct call {
  const call_kind* kind = nullptr;
  const void* parameters = nullptr;
  handle context = 0;
  std::string owner;
  std::optional<int> device;
  std::int64_t bytes = 0;  // Asked for.
  std::optional<call_queue::ticket> ticket;
  call_queue::clock::time_point start;
  std::uint64_t began = 0;
  bool clean = false;
  bool made_context = false;
};

// Everything that is known of this process. It is never destroyed, since its threads outlive main.
struct tracer {
  explicit tracer(explain::journal& journal) : recorder(journal) {}

  // False if there is nothing to do at the call's return. A call with a subject enters only until it has been
  // met.
  bool enter(call& made);
  void leave(call& made, int status);
  // These three come in the middle of a call, when the driver can be asked nothing.
  void begin_context(call& made, handle context);
  void end_context(handle context);
  void load_module(handle context, bool refers_to_malloc);
  void fail(const std::string& cause);

  // Catches what no observed call did, such as a pool that shrinks at a synchronization.
  void sample();
  // Fresh ones. With `last`, nothing is read afterwards. Throws std::runtime_error after a failure.
  std::vector<ledger> ledgers(const char* mark, bool last = false);

  explain::first_uses first_uses;
  std::mutex mutex;  // Guards the rest.
  explain::recorder recorder;
  call_queue queue;
  std::map<handle, std::optional<int>> pool_devices;  // Empty for a pool of host memory.
  std::map<handle, int> stream_devices;
  std::set<std::pair<std::thread::id, handle>> captures;
  bool stopped = false;
  std::string failure;
};

}  // namespace cumemlab::explain
