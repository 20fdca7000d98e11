// cudaDeviceReset wins back the context's memory. The next call pays for a new context, which has forgotten
// what was set on the old one. Code that sets such things once, behind a static flag, then fails.

#include <chrono>

#include "probe/driver_api.hpp"
#include "probe/probe.hpp"

constexpr int shared_bytes = 64 << 10;  // More than 48 KiB have to be asked for.

__global__ void set_by_runtime() {}
__global__ void set_by_driver() {}
__global__ void never_set() {}

void set_everything() {
  CHECK(cudaFuncSetAttribute(set_by_runtime, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  cudaFunction_t function = nullptr;
  CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(set_by_driver)));
  CHECK(DRIVER(cuFuncSetAttribute)(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes));
  CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 * probe::mib));
}

const char* launch(void (*kernel)()) {
  kernel<<<1, 1, shared_bytes>>>();
  const cudaError_t status = cudaGetLastError();
  CHECK(cudaDeviceSynchronize());
  return status == cudaSuccess ? "succeeded" : "refused";
}

void reset_and_return(probe::state& state) {
  probe::meter meter(state);
  if (!meter.own()) state.skip("NVML reports nothing for this process here");
  if (probe::device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) < shared_bytes)
    state.skip("this GPU has too little shared memory");
  set_everything();
  launch(set_by_runtime);
  launch(set_by_driver);
  const long long held = meter.own().value_or(0);

  // Only this process's context is reset, and NVML answers without one.
  const std::string between = state.word("between");
  if (between != "nothing") CHECK(cudaDeviceReset());
  state.record("won_back", held - meter.own().value_or(0));
  const auto start = std::chrono::steady_clock::now();
  CHECK(cudaFree(nullptr));
  state.record_real("next_call",
                    std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  state.record("taken_again", meter.own().value_or(0));

  if (between == "reset_and_set") set_everything();
  state.record("launch[set_by=runtime]", launch(set_by_runtime));
  state.record("launch[set_by=driver]", launch(set_by_driver));
  state.record("launch[set_by=nobody]", launch(never_set));
  std::size_t heap = 0;
  CHECK(cudaDeviceGetLimit(&heap, cudaLimitMallocHeapSize));
  state.record("heap_limit", heap == 32 * probe::mib ? "kept" : "lost");
}

EXPERIMENT("context_restart", /*revision*/ 1, "A context that is reset comes back without its settings") {
  choice("between", "reset|reset_and_set|nothing",
         "cudaDeviceReset; the same, setting everything again; neither");
  bytes("won_back", "By NVML's figure for this process");
  seconds("next_call", "The next call that needs a context");
  bytes("taken_again", "Held after that call");
  outcome("launch", "Of a kernel that needs 64 KiB of shared memory, by the API that asked for them");
  outcome("heap_limit", "A limit that was set at the start");

  CONTROL("no_reset", reset_and_return, "between=nothing");
  CASE("{between}", reset_and_return, "between=reset|reset_and_set");
  share_process({reset_and_return});
}
