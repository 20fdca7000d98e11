#include "tracer/driver_query_thread.hpp"

#include <array>
#include <bit>
#include <memory>

#include "tracer/system.hpp"

namespace cumemlab::explain {
namespace {

using namespace std::chrono_literals;

void* loaded_libcuda() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) throw std::runtime_error("the loaded driver is not called libcuda.so.1");
  return library;
}

void require(CUresult status) {
  if (status != CUDA_SUCCESS) throw std::runtime_error("the driver gave no answer");
}

// For a function that the ledger can do without.
template <typename Function, typename... Arguments>
CUresult call_if_any(void* function, Arguments... arguments) {
  require(function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND);
  return reinterpret_cast<Function*>(function)(arguments...);
}

}  // namespace

struct driver_query_thread::functions {
  void* library = loaded_libcuda();
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define BIND(name, function) decltype(function)* name = CUMEMLAB_FUNCTION(library, function)
  BIND(device_name, cuDeviceGetName);
  BIND(pci_address, cuDeviceGetPCIBusId);
  BIND(device_attribute, cuDeviceGetAttribute);
  BIND(set_context, cuCtxSetCurrent);
  BIND(limit, cuCtxGetLimit);
  BIND(default_pool, cuDeviceGetDefaultMemPool);
  BIND(pool_attribute, cuMemPoolGetAttribute);
  BIND(graph_attribute, cuDeviceGetGraphMemAttribute);
  BIND(is_capturing, cuStreamIsCapturing);
  BIND(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
#undef BIND
  void* device_uuid = dlsym(library, "cuDeviceGetUuid_v2");
  void* stream_query = dlsym(library, "cuStreamQuery");
  void* pointer_attribute = dlsym(library, "cuPointerGetAttribute");
  void* function_attribute = dlsym(library, "cuFuncGetAttribute");
  void* kernel_attribute = dlsym(library, "cuKernelGetAttribute");

  std::int64_t limit_of(CUlimit which) const {
    std::size_t bytes = 0;
    require(limit(&bytes, which));
    return static_cast<std::int64_t>(bytes);
  }
  std::int64_t reserved_by(CUmemoryPool pool) const {
    std::int64_t bytes = 0;
    require(pool_attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
    return bytes;
  }
};

driver_query_thread::driver_query_thread() : driver_(new functions) {
  start_thread([this] { serve(); });
}

void driver_query_thread::spare_captures() const {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver_->exchange_capture_mode(&mode);
}

void driver_query_thread::serve() {
  // These calls have callbacks too, which would wait for the lock that the asker holds.
  tracer_entry::stay_inside();
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return query_ != nullptr; });
    lock.unlock();
    spare_captures();
    query_();
    driver_->set_context(nullptr);
    lock.lock();
    query_ = nullptr;
    changed_.notify_all();
  }
}

template <typename Query>
auto driver_query_thread::ask(Query query, std::chrono::milliseconds time_limit) {
  using answer = std::optional<decltype(query())>;
  std::unique_lock lock(mutex_);
  if (query_) return answer();
  const auto given = std::make_shared<answer>();
  query_ = [given, query] {
    try {
      *given = query();
    } catch (const std::exception&) {
      given->reset();
    }
  };
  changed_.notify_all();
  return changed_.wait_for(lock, time_limit, [this] { return query_ == nullptr; }) ? *given : answer();
}

void driver_query_thread::wait_until_idle() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, 2s, [this] { return query_ == nullptr; });
}

std::optional<device_facts> driver_query_thread::facts_of(int device) {
  wait_until_idle();
  const auto query = [this, device] {
    std::array<char, 256> name{};
    std::array<char, 32> address{};
    int sm_count = 0;
    int threads = 0;
    require(driver_->device_name(name.data(), name.size(), device));
    require(driver_->pci_address(address.data(), address.size(), device));
    require(driver_->device_attribute(&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    require(driver_->device_attribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device));
    device_facts facts{name.data(), address.data(), std::int64_t{sm_count} * threads};
    if (driver_->device_uuid != nullptr)
      reinterpret_cast<decltype(cuDeviceGetUuid)*>(driver_->device_uuid)(&facts.uuid, device);
    return facts;
  };
  return ask(query, 2s);
}

std::optional<counters> driver_query_thread::counters_of(int device, const watched_memory& watched,
                                                         std::chrono::milliseconds time_limit) {
  const auto query = [this, device, watched] {
    counters read;
    for (const handle context : watched.contexts) {
      require(driver_->set_context(std::bit_cast<CUcontext>(context)));
      read.limits[context] = {driver_->limit_of(CU_LIMIT_STACK_SIZE),
                              driver_->limit_of(CU_LIMIT_MALLOC_HEAP_SIZE)};
    }
    for (const handle pool : watched.pools)
      read.pools_reserved += driver_->reserved_by(std::bit_cast<CUmemoryPool>(pool));
    if (watched.default_pool) {
      CUmemoryPool pool = nullptr;
      require(driver_->default_pool(&pool, device));
      read.pools_reserved += driver_->reserved_by(pool);
    }
    if (watched.graph_pool) {
      require(driver_->graph_attribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                                       &read.graph_pool_reserved));
      require(driver_->graph_attribute(device, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &read.graph_pool_used));
    }
    return read;
  };
  return ask(query, time_limit);
}

std::optional<bool> driver_query_thread::is_capturing(handle context, handle stream) {
  const auto query = [this, context, stream] {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    require(driver_->set_context(std::bit_cast<CUcontext>(context)));
    require(driver_->is_capturing(std::bit_cast<CUstream>(stream), &status));
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  };
  return ask(query, 200ms);
}

std::optional<bool> driver_query_thread::is_busy(handle context, handle stream) {
  const auto query = [this, context, stream] {
    require(driver_->set_context(std::bit_cast<CUcontext>(context)));
    return call_if_any<decltype(cuStreamQuery)>(driver_->stream_query, std::bit_cast<CUstream>(stream)) ==
           CUDA_ERROR_NOT_READY;
  };
  return ask(query, 200ms);
}

std::optional<bool> driver_query_thread::is_pageable(handle context, handle address) {
  const auto query = [this, context, address] {
    unsigned type = 0;
    require(driver_->set_context(std::bit_cast<CUcontext>(context)));
    return call_if_any<decltype(cuPointerGetAttribute)>(driver_->pointer_attribute, &type,
                                                        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                                        address) == CUDA_ERROR_INVALID_VALUE;
  };
  return ask(query, 200ms);
}

std::optional<std::int64_t> driver_query_thread::stack_frame_of(int device, handle context, handle kernel) {
  const auto query = [this, device, context, kernel] {
    constexpr CUfunction_attribute frame = CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
    int bytes = 0;
    require(driver_->set_context(std::bit_cast<CUcontext>(context)));
    if (call_if_any<decltype(cuFuncGetAttribute)>(driver_->function_attribute, &bytes, frame,
                                                  std::bit_cast<CUfunction>(kernel)) != CUDA_SUCCESS)
      require(call_if_any<decltype(cuKernelGetAttribute)>(driver_->kernel_attribute, &bytes, frame,
                                                          std::bit_cast<CUkernel>(kernel), device));
    return std::int64_t{bytes};
  };
  return ask(query, 500ms);
}

}  // namespace cumemlab::explain
