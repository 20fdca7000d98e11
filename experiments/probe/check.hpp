#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace probe {

// Zero is success in the runtime API, the driver API and cuBLAS alike.
template <typename Status>
void check(Status status, const char* call, const char* file, int line) {
  if (status == 0) return;
  std::string cause = "status " + std::to_string(status);
  if constexpr (std::is_same_v<Status, cudaError_t>) cause = cudaGetErrorName(status);
  throw std::runtime_error(std::string(call) + " failed with " + cause + " at " + file + ":" +
                           std::to_string(line));
}

#define CHECK(call) probe::check((call), #call, __FILE__, __LINE__)

// For an allocation that is allowed to run out of memory. Any other failure is an error.
inline std::string allocation_outcome(cudaError_t status) {
  if (status != cudaErrorMemoryAllocation) CHECK(status);
  cudaGetLastError();
  return status == cudaSuccess ? "succeeded" : "out_of_memory";
}

constexpr long long mib = 1 << 20;

// An older driver, which a CUDA 12 build also runs on, knows nothing of a pool's maxSize.
inline bool can_cap_pools() {
  int version = 0;
  CHECK(cudaDriverGetVersion(&version));
  return version >= 12020;
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

}  // namespace probe
