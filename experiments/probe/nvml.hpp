#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace probe {

struct nvml_process {
  unsigned pid;
  long long used;  // Negative where NVML does not tell.
  unsigned gpu_instance, compute_instance;
};

// NVML's view of one GPU, declared here because some toolkits ship no nvml.h. It creates no context, and
// answers with nothing where the library or a query is unavailable.
struct nvml {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  // These are looked up at once, because the tracer may not wait for the loader inside a callback.
  void* by_address = find("nvmlDeviceGetHandleByPciBusId_v2");
  void* by_uuid = find("nvmlDeviceGetHandleByUUID");
  void* mig_mode = find("nvmlDeviceGetMigMode");
  void* memory_v1 = find("nvmlDeviceGetMemoryInfo");
  // Early 535 drivers give _v3 a longer entry.
  void* list_v2 = find("nvmlDeviceGetComputeRunningProcesses_v2");
  void* list = list_v2 != nullptr ? list_v2 : find("nvmlDeviceGetComputeRunningProcesses_v3");
  void* mps_list = find("nvmlDeviceGetMPSComputeRunningProcesses_v2");
  int start_status = call(find("nvmlInit_v2"));
  void* card = nullptr;
  void* device = nullptr;  // The card, or under MIG the instance.

  // With no GPU selected, and without calling CUDA.
  explicit nvml(std::nullopt_t /*no_gpu*/) {}
  // CUDA's device 0.
  nvml() {
    std::array<char, 32> address{};
    cudaDeviceProp properties{};
    if (cudaDeviceGetPCIBusId(address.data(), address.size(), 0) != cudaSuccess) return;
    if (select(address.data(), {}) || cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return;
    select(address.data(), properties.uuid);
  }

  void* find(const char* name) const { return library != nullptr ? dlsym(library, name) : nullptr; }
  template <typename... Arguments>
  static int call(void* function, Arguments... arguments) {
    constexpr int function_not_found = 13;
    return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)
                               : function_not_found;
  }
  template <typename... Arguments>
  static bool answers(void* function, void* handle, Arguments... arguments) {
    return handle != nullptr && call(function, handle, arguments...) == 0;
  }

  // NVML numbers devices differently from CUDA, so the PCI address identifies the card. Under MIG the card's
  // figures are refused or cover every instance, and the UUID identifies ours.
  bool select(const char* pci_address, const CUuuid_st& uuid) {
    if (start_status != 0 || call(by_address, pci_address, &card) != 0) card = nullptr;
    device = card;
    if (!mig_enabled()) return device != nullptr;
    std::string name = "MIG";
    for (int i = 0; i < 16; ++i) {
      std::array<char, 4> digits{};
      std::snprintf(digits.data(), digits.size(), "%02x", static_cast<unsigned char>(uuid.bytes[i]));
      name.append(i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "").append(digits.data());
    }
    if (call(by_uuid, name.c_str(), &device) != 0) device = nullptr;
    return device != nullptr;
  }

  // Leaves out the memory that the driver reserves for itself, as cudaMemGetInfo does.
  std::optional<long long> device_used() const {
    std::array<long long, 5> version_total_reserved_free_used{40 | 2 << 24};
    if (!answers(find("nvmlDeviceGetMemoryInfo_v2"), device, version_total_reserved_free_used.data()))
      return std::nullopt;
    return version_total_reserved_free_used[4];
  }
  // Counts that memory as used, as the first version of the query does.
  std::optional<long long> device_used_v1() const {
    std::array<long long, 3> total_free_used{};
    if (!answers(memory_v1, device, total_free_used.data())) return std::nullopt;
    return total_free_used[2];
  }

  // Under MPS the list of compute processes may hold only the server, and the clients have a list of their
  // own.
  std::optional<std::vector<nvml_process>> process_list(bool mps_clients = false) const {
    constexpr int insufficient_size = 7;
    unsigned count = 16;
    for (int attempt = 0; attempt < 4 && device != nullptr; ++attempt) {
      std::vector<nvml_process> all(count *= 2);
      const int status = call(mps_clients ? mps_list : list, device, &count, all.data());
      if (status == 0) return std::vector(all.begin(), all.begin() + count);
      if (status != insufficient_size) break;
    }
    return std::nullopt;
  }
  // Compute processes by id, with their bytes; 0 where NVML does not tell.
  std::map<unsigned, long long> processes() const {
    std::map<unsigned, long long> bytes;
    for (const nvml_process& each : process_list().value_or(std::vector<nvml_process>{}))
      bytes[each.pid] += each.used > 0 ? each.used : 0;
    return bytes;
  }

  std::optional<std::string> kernel_module_version() const {
    std::array<char, 96> text{};
    if (call(find("nvmlSystemGetDriverVersion"), text.data(), unsigned{text.size()}) != 0)
      return std::nullopt;
    return text.data();
  }
  bool mig_enabled() const {
    unsigned current = 0, pending = 0;
    return answers(mig_mode, card, &current, &pending) && current != 0;
  }
  bool display_active() const {
    int active = 0;
    return answers(find("nvmlDeviceGetDisplayActive"), card, &active) && active != 0;
  }
};

}  // namespace probe
