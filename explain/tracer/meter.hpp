#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "accounting/failure.hpp"
#include "probe/nvml.hpp"

namespace cumemlab::explain {

// What this process holds on each device, by NVML, which unlike CUDA may be called inside a callback.
class meter {
 public:
  // Throws std::runtime_error.
  meter();

  // These two surround the first context on a device. A container can hide process ids, so our entry in
  // NVML's list is known by appearing then. Failing that, the meter is the device's growth since then.
  void before_first_context(int device, const std::string& pci_address, const CUuuid_st& uuid);
  void after_first_context(int device);

  // 0 if it is not known.
  std::int64_t capacity_of(int device) const;
  bool is_calibrated(int device) const;
  bool is_device_wide(int device) const;
  // 0 until it is calibrated, and empty if NVML fails.
  std::optional<std::int64_t> read(int device) const { return reader_of(device)(); }
  // Unlike the rest, what it returns may be called by any thread at any time.
  std::function<std::optional<std::int64_t>()> reader_of(int device) const;
  // Adds what is free, and what other processes hold.
  void describe_card(int device, failure_facts& into) const;

 private:
  struct device_meter {
    probe::nvml nvml;
    std::map<unsigned, long long> others;
    std::optional<std::int64_t> used_by_others;
    bool calibrated = false;  // From then on nothing here changes.
    std::optional<unsigned> pid;

    std::optional<std::int64_t> read() const;
  };

  probe::nvml nvml_{std::nullopt};
  void* memory_v2_ = nvml_.find("nvmlDeviceGetMemoryInfo_v2");
  std::map<int, device_meter> devices_;
};

}  // namespace cumemlab::explain
