// cudaMemcpyAsync is asynchronous only for pinned memory. The copy is queued here behind a gate in its own
// stream: if the call waits for that stream, the host waits for the gate.

#include <vector>

#include "probe/probe.hpp"
#include "probe/second_thread.cuh"
#include "probe/witness.cuh"

void copy_behind_gate(probe::state& state) {
  const std::size_t bytes = state.number("bytes");
  const bool to_host = state.word("direction") == "to_host";
  probe::record_order(state, [&](probe::trial& trial) {
    probe::device_buffer<char> device(bytes);
    std::vector<char> pageable(bytes);
    probe::owned<char*, cudaFreeHost> pinned;
    if (state.word("memory") == "pinned") CHECK(cudaMallocHost(&pinned.handle, bytes));
    char* host = pinned ? pinned : pageable.data();
    const auto copy = [&] {
      if (to_host) CHECK(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, trial.held));
      if (!to_host) CHECK(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, trial.held));
    };
    state.word("thread") == "second" ? probe::from_second_thread(trial, copy) : trial.between(copy);
  });
}

EXPERIMENT("pageable_copy_stall", /*revision*/ 1, "cudaMemcpyAsync blocks the host on pageable memory") {
  choice("memory", "pageable|pinned", "The kind of host memory");
  choice("direction", "to_host|to_device", "Which way to copy");
  number("bytes", 8, 1, 256 << 20, "How much to copy");
  choice("thread", "same|second", "With second, another thread makes the copy, and this one a pinned copy");
  outcome("order", "overlap, serialized or host_waited");

  CONTROL("pinned_to_host", copy_behind_gate, "memory=pinned");
  CONTROL("pinned_to_device", copy_behind_gate, "memory=pinned direction=to_device bytes=16777216");
  CASE("{direction}_{bytes}", copy_behind_gate, "direction=to_host|to_device bytes=8|1048576|16777216");
  CASE("second_thread_to_host", copy_behind_gate, "thread=second");
  CASE("second_thread_to_device", copy_behind_gate, "thread=second direction=to_device bytes=16777216");
  CASE("second_thread_pinned", copy_behind_gate, "thread=second memory=pinned");
  share_process({copy_behind_gate});
}
