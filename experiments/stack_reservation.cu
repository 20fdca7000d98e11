// One thread with a large stack frame makes the driver reserve that frame for every thread that the GPU
// can hold at once. The reservation outlives the kernel; lowering the stack limit gives it back.

#include "probe/probe.hpp"
#include "probe/stack_frame.cuh"

long long stack_limit() {
  std::size_t bytes = 0;
  CHECK(cudaDeviceGetLimit(&bytes, cudaLimitStackSize));
  return bytes;
}

void small_frame(probe::state& state) {
  probe::meter meter(state);
  probe::launch_with_frame<16>();
  meter.zero();
  probe::launch_with_frame<512>();
  meter.total(probe::at("held", "frame", 512));
}

template <int bytes>
void try_frame(probe::state& state, probe::meter& meter, long long first_limit) {
  // The rest of the 4 GiB that a case may take is for the context.
  if (bytes * probe::resident_threads() > 3072 * probe::mib) return;
  probe::require_free(bytes * probe::resident_threads());
  probe::launch_with_frame<bytes>();
  const long long held = meter.total(probe::at("held", "frame", bytes));
  state.record(probe::at("law", "frame", bytes), (bytes - first_limit) * probe::resident_threads());
  state.record(probe::at("per_stack_byte", "frame", bytes), held / (bytes - first_limit));
  state.record(probe::at("beyond_law", "frame", bytes),
               held - (bytes - first_limit) * probe::resident_threads());
}

// The reservation only grows, so rising frames can share a process.
void growing_frames(probe::state& state) {
  probe::meter meter(state);
  probe::launch_with_frame<16>();
  meter.zero();
  const long long first_limit = stack_limit();
  state.record("resident_threads", probe::resident_threads());
  state.record("first_limit", first_limit);
  try_frame<2048>(state, meter, first_limit);
  try_frame<4096>(state, meter, first_limit);
  try_frame<6144>(state, meter, first_limit);
  try_frame<8192>(state, meter, first_limit);

  const long long peak = meter.total("after_largest");
  probe::launch_with_frame<16>();
  state.record("returned_by_itself", peak - meter.total("after_small_kernel"));
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, first_limit));
  meter.total("after_first_limit");
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 0));
  meter.total("after_limit_zero");
}

EXPERIMENT("stack_reservation", /*revision*/ 1,
           "One thread's stack frame is reserved for every resident thread") {
  count("resident_threads", "SMs times the threads that each can hold");
  bytes("first_limit", "The stack limit that a context starts with");
  bytes("held", "Held after one thread has used the frame");
  bytes("law", "Frame beyond the first limit, times resident threads");
  bytes("per_stack_byte", "Held for each byte of frame beyond the first limit");
  bytes("beyond_law", "Held, less what the law gives");
  bytes("after_largest", "Held after the largest frame");
  bytes("after_small_kernel", "Held after a small kernel has followed it");
  bytes("returned_by_itself", "Returned by then");
  bytes("after_first_limit", "Held after setting the limit back");
  bytes("after_limit_zero", "Held after setting it to 0, against a new context");

  meter_control();
  CONTROL("small_frame", small_frame);
  CASE("growing_frames", growing_frames);
}
