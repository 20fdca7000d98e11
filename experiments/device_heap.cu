// malloc and printf in a kernel work from buffers that the driver reserves when such a kernel is first
// used. From then on their sizes are fixed: a heap that has proved too small cannot be enlarged. Far more
// is taken earlier, by loading a module that merely contains a call to malloc, printf or assert.

#include <cstdio>

#include "probe/driver_api.hpp"
#include "probe/probe.hpp"

__global__ void allocate(long long bytes, int* succeeded) {
  void* block = malloc(bytes);
  *succeeded = block != nullptr;
  free(block);
}

// Holding the call is what counts, so it need print nothing.
__global__ void print(int* wanted) {
  if (*wanted) printf("%d\n", *wanted);
}

__global__ void plain(int* out) { *out = 1; }

const char* set_limit(cudaLimit limit, long long mib) {
  const cudaError_t status = cudaDeviceSetLimit(limit, mib * probe::mib);
  if (status != cudaErrorInvalidValue) CHECK(status);
  cudaGetLastError();
  return status == cudaSuccess ? "succeeded" : "refused";
}

void first_use(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(1024 * probe::mib);
  const bool heap = state.word("uses") == "malloc";
  const cudaLimit limit = heap ? cudaLimitMallocHeapSize : cudaLimitPrintfFifoSize;
  probe::pinned<int> flag;
  plain<<<1, 1>>>(flag);  // Loads this module, whose cost is the subject of load_module.
  CHECK(cudaDeviceSynchronize());
  flag.value() = 0;
  meter.zero();

  if (state.number("limit_mib") > 0)
    state.record("resize_before_use", set_limit(limit, state.number("limit_mib")));
  std::size_t size = 0;
  CHECK(cudaDeviceGetLimit(&size, limit));
  state.record("limit", size);
  meter.total("before_use");
  heap ? allocate<<<1, 1>>>(32 * probe::mib, flag) : print<<<1, 1>>>(flag);
  CHECK(cudaDeviceSynchronize());
  meter.total("after_use");
  if (heap) state.record("malloc_32_mib", flag.value() ? "succeeded" : "out_of_memory");
  state.record("resize_after_use", set_limit(limit, 512));
}

// In PTX, so that each case has a module of its own.
std::string module_calling(const std::string& calls) {
  std::string declarations, body;
  const auto add = [&](const char* name, const char* declaration, const char* call) {
    if (calls != name && calls != "all") return;
    declarations += std::string(".extern .func ") + declaration + ";\n";
    body += std::string("{ .param .b64 a, b, c, d; .param .b32 n; call ") + call + "; }\n";
  };
  add("printf", "(.param .b32 n) vprintf(.param .b64 a, .param .b64 b)", "(n), vprintf, (a, b)");
  add("assert", "__assertfail(.param .b64 a, .param .b64 b, .param .b32 n, .param .b64 c, .param .b64 d)",
      "__assertfail, (a, b, n, c, d)");
  add("malloc", "(.param .b64 a) malloc(.param .b64 b)", "(a), malloc, (b)");
  return ".version 7.0\n.target sm_50\n.address_size 64\n" + declarations +
         ".visible .entry never_launched() {\n" + body + "ret; }\n";
}

void load_module(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(1024 * probe::mib);
  CUmodule module = nullptr;
  CHECK(DRIVER(cuModuleLoadData)(&module, module_calling(state.word("calls")).c_str()));
  meter.total("module_loaded");
  CHECK(DRIVER(cuModuleUnload)(module));
  meter.total("module_unloaded");
}

EXPERIMENT("device_heap", /*revision*/ 1,
           "malloc and printf in a kernel reserve memory that cannot be resized") {
  choice("uses", "malloc|printf", "What the kernel calls");
  choice("calls", "nothing|printf|assert|malloc|all", "What a kernel that is never launched would call");
  number("limit_mib", 0, 0, 512, "The size to set before the first use; 0 leaves it alone");
  outcome("resize_before_use", "Setting the limit before the first use");
  bytes("limit", "The limit that the driver reports");
  bytes("before_use", "Held before the kernel is launched");
  bytes("after_use", "Held after it has run");
  outcome("malloc_32_mib", "Its request for 32 MiB");
  outcome("resize_after_use", "Raising the limit afterwards");
  bytes("module_loaded", "Held once the module is loaded");
  bytes("module_unloaded", "Held after it is unloaded");

  meter_control();
  CASE("malloc_default", first_use, "CUDA_MODULE_LOADING=LAZY");
  CASE("malloc_{limit_mib}", first_use, "CUDA_MODULE_LOADING=LAZY limit_mib=64|256");
  CASE("printf_default", first_use, "CUDA_MODULE_LOADING=LAZY uses=printf");
  CASE("printf_64", first_use, "CUDA_MODULE_LOADING=LAZY uses=printf limit_mib=64");
  CASE("contains_{calls}", load_module, "CUDA_MODULE_LOADING=LAZY calls=nothing|printf|assert|malloc|all");
}
