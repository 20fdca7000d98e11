#include "tracer/meter.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

namespace cumemlab::explain {

meter::meter() {
  if (nvml_.library == nullptr) throw std::runtime_error("NVML is missing: libnvidia-ml.so.1 does not load");
  if (nvml_.start_status == 0) return;
  const auto describe = reinterpret_cast<const char* (*)(int)>(nvml_.find("nvmlErrorString"));
  throw std::runtime_error(std::string("NVML does not start: ") +
                           (describe != nullptr ? describe(nvml_.start_status) : "no reason"));
}

void meter::before_first_context(int device, const std::string& pci_address, const CUuuid_st& uuid) {
  probe::nvml gpu = nvml_;
  if (!gpu.select(pci_address.c_str(), uuid))
    throw std::runtime_error("NVML does not know the GPU, or its MIG instance, at " + pci_address);
  // The first version counts the driver's reserve as used, which a difference does not mind.
  devices_.insert_or_assign(device, device_meter{gpu, gpu.processes(), gpu.device_used_v1()});
}

void meter::after_first_context(int device) {
  device_meter& state = devices_.at(device);
  state.calibrated = true;
  const auto all = state.nvml.process_list().value_or(std::vector<probe::nvml_process>{});
  std::vector<unsigned> appeared;
  for (const probe::nvml_process& each : all) {
    if (each.used > 0 && std::ranges::count(all, each.pid, &probe::nvml_process::pid) == 1 &&
        !state.others.contains(each.pid)) {
      appeared.push_back(each.pid);
    }
  }
  const auto own = static_cast<unsigned>(getpid());
  if (appeared.size() == 1) state.pid = appeared.front();
  if (std::ranges::count(appeared, own) > 0) state.pid = own;
  if (!state.pid && !state.used_by_others) throw std::runtime_error("NVML does not report its memory");
}

bool meter::is_calibrated(int device) const {
  return devices_.contains(device) && devices_.at(device).calibrated;
}

bool meter::is_device_wide(int device) const { return is_calibrated(device) && !devices_.at(device).pid; }

std::function<std::optional<std::int64_t>()> meter::reader_of(int device) const {
  const device_meter* state = is_calibrated(device) ? &devices_.at(device) : nullptr;
  return [state] { return state != nullptr ? state->read() : 0; };
}

std::optional<std::int64_t> meter::device_meter::read() const {
  if (!pid) {
    const std::optional<std::int64_t> now = nvml.device_used_v1();
    return now ? std::optional(*now - used_by_others.value_or(0)) : std::nullopt;
  }
  const auto all = nvml.process_list();
  if (!all) return std::nullopt;
  const auto own = std::ranges::find(*all, *pid, &probe::nvml_process::pid);
  if (own == all->end()) return 0;
  return own->used < 0 ? std::nullopt : std::optional<std::int64_t>(own->used);
}

std::int64_t meter::capacity_of(int device) const {
  const probe::nvml& gpu = devices_.at(device).nvml;
  std::array<long long, 3> total_free_used{};
  return probe::nvml::answers(gpu.memory_v1, gpu.device, total_free_used.data()) ? total_free_used[0] : 0;
}

void meter::describe_card(int device, failure_facts& into) const {
  constexpr std::size_t most_neighbours = 8;
  constexpr std::int64_t idle_card = 64 << 20;
  const device_meter& state = devices_.at(device);
  std::array<long long, 3> total_free_used{};
  if (!probe::nvml::answers(state.nvml.memory_v1, state.nvml.device, total_free_used.data())) return;
  into.card_free = total_free_used[1];
  if (is_device_wide(device)) return;
  const bool ids_are_ours = state.pid == static_cast<unsigned>(getpid());
  for (const auto& [pid, bytes] : state.nvml.processes()) {
    if (pid == state.pid || bytes == 0) continue;
    into.others += bytes;
    into.neighbours.push_back({pid, "", bytes});
    if (ids_are_ours)
      std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/comm"), into.neighbours.back().program);
  }
  std::ranges::stable_sort(into.neighbours, std::greater{}, &neighbour::bytes);
  into.neighbours.resize(std::min(into.neighbours.size(), most_neighbours));
  // A container's list leaves out the processes of the others.
  std::array<long long, 5> version_total_reserved_free_used{40 | 2 << 24};
  if (!probe::nvml::answers(memory_v2_, state.nvml.device, version_total_reserved_free_used.data())) return;
  const std::int64_t all_others = version_total_reserved_free_used[4] - read(device).value_or(0);
  if (all_others > into.others + idle_card) into.others = all_others;
}

}  // namespace cumemlab::explain
