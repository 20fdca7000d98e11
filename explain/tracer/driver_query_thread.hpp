#pragma once

#include <cuda.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "accounting/event.hpp"

namespace cumemlab::explain {

struct device_facts {
  std::string gpu;
  std::string pci_address;
  std::int64_t resident_threads = 0;
  CUuuid uuid{};  // Under MIG, the instance's.
};

// Only what the program has used is asked about, since asking could create it.
struct watched_memory {
  std::vector<handle> contexts;
  std::vector<handle> pools;
  bool default_pool = false;
  bool graph_pool = false;
};

// No CUDA call is supported inside a callback, so these are made on a thread of their own. The driver may
// be holding a lock for the caller, so an answer that is late is given up on. It is never destroyed.
class driver_query_thread {
 public:
  // Throws std::runtime_error.
  driver_query_thread();

  std::optional<device_facts> facts_of(int device);
  std::optional<counters> counters_of(int device, const watched_memory& watched,
                                      std::chrono::milliseconds time_limit);
  std::optional<bool> is_capturing(handle context, handle stream);
  std::optional<bool> is_busy(handle context, handle stream);
  std::optional<bool> is_pageable(handle context, handle address);
  // For each thread. The runtime launches a kernel by either kind of handle.
  std::optional<std::int64_t> stack_frame_of(int device, handle context, handle kernel);
  // While a late query is open no other is taken, and what it is about must not be destroyed.
  void wait_until_idle();
  // For any thread of the tracer's. In the default mode, its calls could invalidate a capture on another.
  void spare_captures() const;

 private:
  struct functions;

  template <typename Query>
  auto ask(Query query, std::chrono::milliseconds time_limit);
  [[noreturn]] void serve();

  const functions* driver_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> query_;  // Set until it has been answered.
};

}  // namespace cumemlab::explain
