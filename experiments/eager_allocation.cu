// Kernels are asynchronous; the allocations that hold their results are not. With a gate holding the
// stream, no queued kernel can have run, and yet the memory is already gone. Only managed memory and a
// reserved address range put the cost off.

#include <vector>

#include "probe/driver_api.hpp"
#include "probe/gate.cuh"
#include "probe/probe.hpp"

constexpr int elements = 1000 * 1000;

// Stands in for the question's x**i, with values that floats hold exactly.
__host__ __device__ float power(int index, int exponent) {
  float value = 1;
  for (int i = 0; i < exponent % 10; ++i) value *= static_cast<float>(index % 3 + 2);
  return value;
}

__global__ void fill_with_power(float* result, int exponent, volatile int* kernels_run) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  result[index] = power(index, exponent);
  if (index == 0) *kernels_run = *kernels_run + 1;
}

void load_kernels() {
  cudaFuncAttributes attributes{};
  CHECK(cudaFuncGetAttributes(&attributes, fill_with_power));
  CHECK(cudaFuncGetAttributes(&attributes, probe::hold_stream));
}

const char* verify(const std::vector<float*>& results) {
  std::vector<float> copy(elements);
  for (std::size_t i = 0; i < results.size(); ++i) {
    CHECK(cudaMemcpy(copy.data(), results[i], elements * sizeof(float), cudaMemcpyDefault));
    for (int index = 0; index < elements; ++index) {
      if (copy[index] != power(index, i)) return "wrong";
    }
  }
  return "correct";
}

void allocate_behind_gate(probe::state& state) {
  probe::meter meter(state);
  const std::string call = state.word("call");
  if (call == "cudaMallocAsync" && !probe::device_attribute(cudaDevAttrMemoryPoolsSupported)) {
    state.skip("this GPU has no memory pools");
  }
  if (call == "cudaMallocManaged") {
    if (!probe::device_attribute(cudaDevAttrConcurrentManagedAccess)) state.skip("no paging on demand here");
    meter.expect_managed_memory();
  }
  probe::require_free(128 * probe::mib);
  probe::stream stream;
  probe::pinned<int> kernels_run;
  probe::gate gate;
  load_kernels();
  std::vector<float*> results(state.number("results"));

  gate.close(stream);
  meter.zero();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::size_t bytes = elements * sizeof(float);
    if (call == "cudaMalloc") CHECK(cudaMalloc(&results[i], bytes));
    if (call == "cudaMallocAsync") CHECK(cudaMallocAsync(&results[i], bytes, stream));
    if (call == "cudaMallocManaged") CHECK(cudaMallocManaged(&results[i], bytes));
    fill_with_power<<<1000, 1000, 0, stream>>>(results[i], i, kernels_run);
    CHECK(cudaGetLastError());
    meter.total(probe::at("taken", "results", i + 1));
  }
  state.record("kernels_run_while_held", kernels_run.value());
  gate.open_in_time(state);

  CHECK(cudaStreamSynchronize(stream));
  meter.total("taken_after_running");
  state.record("kernels_run_in_the_end", kernels_run.value());
  state.record("data", verify(results));
}

// The same results in one range of addresses, which gets its memory just before the kernels run.
void reserve_then_map(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(128 * probe::mib);
  probe::pinned<int> kernels_run;
  load_kernels();
  std::vector<float*> results(state.number("results"));
  const std::size_t slot = 4 * probe::mib, size = results.size() * slot;

  meter.zero();
  CUdeviceptr range = 0;
  CHECK(DRIVER(cuMemAddressReserve)(&range, size, 0, 0, 0));
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = reinterpret_cast<float*>(range + i * slot);
  meter.total(probe::at("taken", "results", results.size()));

  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CHECK(DRIVER(cuMemCreate)(&memory, size, &properties, 0));
  CHECK(DRIVER(cuMemMap)(range, size, 0, memory, 0));
  CHECK(DRIVER(cuMemSetAccess)(range, size, &access, 1));
  for (std::size_t i = 0; i < results.size(); ++i)
    fill_with_power<<<1000, 1000>>>(results[i], i, kernels_run);
  CHECK(cudaDeviceSynchronize());
  meter.total("taken_after_running");
  state.record("kernels_run_in_the_end", kernels_run.value());
  state.record("data", verify(results));
}

EXPERIMENT("eager_allocation", /*revision*/ 1, "Memory is taken at the call, before the queued work runs") {
  choice("call", "cudaMalloc|cudaMallocAsync|cudaMallocManaged", "How to allocate");
  number("results", 10, 1, 16, "How many results of 4,000,000 bytes to allocate");
  bytes("taken", "Taken before any kernel has run");
  count("kernels_run_while_held", "Kernels that ran while the stream was held up");
  bytes("taken_after_running", "Taken once the kernels have run");
  count("kernels_run_in_the_end", "Kernels that ran in all");
  outcome("data", "Every element, compared with the host's");

  meter_control();
  CASE("malloc", allocate_behind_gate);
  CASE("malloc_async", allocate_behind_gate, "call=cudaMallocAsync");
  CASE("managed", allocate_behind_gate, "call=cudaMallocManaged");
  CASE("reserved_range", reserve_then_map);
  share_process({allocate_behind_gate, reserve_then_map});  // Each has another allocator.
}
