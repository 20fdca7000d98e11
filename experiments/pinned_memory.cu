// Pinned memory is host memory. No GPU tool counts it, it is resident from the moment that it is allocated,
// and the kernel does not count it as locked. This measures what it costs the host and the device.

#include <sys/mman.h>

#include <vector>

#include "probe/host_meter.hpp"
#include "probe/probe.hpp"

struct pieces {
  std::string how;
  std::size_t size;
  std::vector<void*> all;

  void add() {
    void*& piece = all.emplace_back();
    if (how == "allocated") return CHECK(cudaMallocHost(&piece, size));
    piece = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (piece == MAP_FAILED) throw std::runtime_error("mmap failed");
    if (how == "registered") CHECK(cudaHostRegister(piece, size, cudaHostRegisterDefault));
  }
  void free() {
    for (; !all.empty(); all.pop_back()) {
      if (how == "registered") CHECK(cudaHostUnregister(all.back()));
      how == "allocated" ? CHECK(cudaFreeHost(all.back())) : CHECK(munmap(all.back(), size));
    }
  }
};

// Nothing is ever written to the memory.
void pin_more_and_more(probe::state& state) {
  probe::meter meter(state);
  meter.expect_managed_memory();  // As with managed pages, NVML charges the page tables to no process.
  const probe::host_meter host{};
  const long long locked_before = probe::from_status("VmLck") + probe::from_status("VmPin");
  pieces pinned{state.word("how"), 256 * probe::mib, {}};
  for (long long total = 256; total <= state.number("up_to_mib"); total *= 2) {
    while (static_cast<long long>(pinned.all.size()) * 256 < total) pinned.add();
    state.record(probe::at("host", "mib", total), host.read());
    meter.total(probe::at("device", "mib", total));
  }
  state.record("counted_as_locked",
               probe::from_status("VmLck") + probe::from_status("VmPin") - locked_before);
  pinned.free();
  state.record("host_after_free", host.read());
  meter.total("device_after_free");
}

// 64 pieces of each size, taken one by one or cut from a single allocation.
void odd_sizes(probe::state& state) {
  probe::meter meter(state);
  const bool slab = state.word("from") == "one_slab";
  for (const std::size_t kib : {1024, 1025, 2049}) {
    const probe::host_meter host{};
    pieces pinned{"allocated", (kib << 10) * (slab ? 64 : 1), {}};
    while (pinned.all.size() < (slab ? 1U : 64U)) pinned.add();
    state.record(probe::at("host_for_64", "kib", kib), host.read());
    pinned.free();
  }
}

EXPERIMENT("pinned_memory", /*revision*/ 1, "Pinned host memory is invisible in every GPU tool") {
  choice("how", "allocated|registered|not_pinned",
         "cudaMallocHost, mmap and cudaHostRegister, or mmap alone");
  number("up_to_mib", 2048, 256, 2048, "How much is pinned in the end, in pieces of 256 MiB");
  choice("from", "pieces|one_slab", "A cudaMallocHost for each piece, or one for all 64");
  bytes("host", "Growth of the resident size with this much pinned, to the nearest 16 MiB");
  bytes("device", "Growth of device memory");
  bytes("counted_as_locked", "Growth of VmLck and VmPin");
  bytes("host_after_free", "Resident after freeing it all");
  bytes("device_after_free", "Held on the device after that");
  bytes("host_for_64", "Resident for 64 pieces of this size, to the nearest 16 MiB");

  meter_control();
  CONTROL("not_pinned", pin_more_and_more, "how=not_pinned");
  CASE("{how}", pin_more_and_more, "how=allocated|registered");
  CASE("{from}", odd_sizes, "from=pieces|one_slab");
  share_process({pin_more_and_more, odd_sizes});
}
