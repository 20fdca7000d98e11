// The calls that allocate and free an amount that they name.

#include <algorithm>

#include "tracer/call_parameters.hpp"

namespace cumemlab::explain {
namespace {

template <auto member>
void asks_for(tracer& /*in*/, call& made) {
  made.bytes = static_cast<std::int64_t>(member_of(made.parameters, member));
}

void record_allocation(tracer& in, const call& made, family which, handle key) {
  if (made.device)
    in.recorder.record(events::allocated{*made.device, made.context, which, made.owner, key, made.bytes});
}

template <typename Parameters, family which>
constexpr call_kind allocates(std::string_view name) {
  return {.name = name,
          .cost = cost::named,
          .has_owner = true,
          .before = asks_for<&Parameters::bytesize>,
          .succeeded = [](tracer& in, call& made) {
            record_allocation(in, made, which, *parameters_of<Parameters>(made).dptr);
          }};
}

void pitched_allocation_made(tracer& in, call& made) {
  const auto& given = parameters_of<cuMemAllocPitch_v2_params>(made);
  made.bytes = static_cast<std::int64_t>(*given.pPitch * given.Height);
  record_allocation(in, made, family::plain, *given.dptr);
}

template <typename Parameters>
constexpr call_kind frees(std::string_view name, cost how) {
  return {.name = name,
          .cost = how,
          .before =
              [](tracer& in, call& made) {
                made.device =
                    in.recorder.account().live().device_of_address(parameters_of<Parameters>(made).dptr);
              },
          .succeeded =
              [](tracer& in, call& made) {
                in.recorder.record(events::freed{parameters_of<Parameters>(made).dptr, made.began});
              }};
}

// Pools

// A stream that joined a capture through an event is known only to the driver. The special handles mean
// another stream on the thread that would ask.
bool is_captured(tracer& in, const call& made, CUstream stream) {
  if (in.captures.empty()) return false;
  if (in.captures.contains({std::this_thread::get_id(), handle_of(stream)})) return true;
  return handle_of(stream) > handle_of(CU_STREAM_PER_THREAD) &&
         in.recorder.driver().is_capturing(made.context, handle_of(stream)).value_or(false);
}

void record_allocation_node(tracer& in, call& made) {
  if (made.device) in.recorder.record(events::allocation_node_added{*made.device, made.owner});
}

template <typename Parameters>
void before_pool_allocation(tracer& in, call& made) {
  const auto& given = parameters_of<Parameters>(made);
  made.bytes = static_cast<std::int64_t>(given.bytesize);
  // The pool is that of the stream's device, which need not be the current one.
  if (const auto stream = in.stream_devices.find(handle_of(given.hStream)); stream != in.stream_devices.end())
    made.device = stream->second;
  if constexpr (requires { given.pool; }) {
    if (const auto pool = in.pool_devices.find(handle_of(given.pool)); pool != in.pool_devices.end()) {
      made.device = pool->second;
      if (!made.device) made.bytes = 0;
      if (!made.device || std::ranges::count(in.recorder.watched(*made.device).pools, pool->first) > 0)
        return;
    }
  }
  if (made.device && !in.recorder.watched(*made.device).default_pool)
    in.recorder.change_watched(*made.device).default_pool = true;
}

template <typename Parameters, CUmemoryPool* Parameters::*pool>
void pool_of_device_named(tracer& in, call& made) {
  const auto& given = parameters_of<Parameters>(made);
  in.pool_devices.try_emplace(handle_of(*(given.*pool)), given.dev);
}

template <typename Parameters>
constexpr call_kind allocates_from_pool(std::string_view name) {
  return {.name = name,
          .cost = cost::pooled,
          .has_owner = true,
          .before = before_pool_allocation<Parameters>,
          .succeeded = [](tracer& in, call& made) {
            const auto& given = parameters_of<Parameters>(made);
            if (is_captured(in, made, given.hStream)) return record_allocation_node(in, made);
            record_allocation(in, made, family::pool, *given.dptr);
          }};
}

void pool_created(tracer& in, call& made) {
  const auto& given = parameters_of<cuMemPoolCreate_params>(made);
  const CUmemLocation& place = given.poolProps->location;
  std::optional<int>& device = in.pool_devices[handle_of(*given.pool)];
  if (place.type != CU_MEM_LOCATION_TYPE_DEVICE) return;
  device = place.id;
  in.recorder.change_watched(place.id).pools.push_back(handle_of(*given.pool));
}

void before_pool_destroyed(tracer& in, call& made) {
  const auto pool = in.pool_devices.extract(handle_of(parameters_of<cuMemPoolDestroy_params>(made).pool));
  if (pool.empty() || !pool.mapped()) return;
  made.device = pool.mapped();
  std::erase(in.recorder.change_watched(*made.device).pools, pool.key());
  in.recorder.driver().wait_until_idle();
}

template <typename Parameters>
constexpr call_kind begins_capture(std::string_view name) {
  return {.name = name, .succeeded = [](tracer& in, call& made) {
            in.captures.emplace(std::this_thread::get_id(),
                                handle_of(parameters_of<Parameters>(made).hStream));
          }};
}

void before_capture_ends(tracer& in, call& made) {
  const handle stream = handle_of(parameters_of<cuStreamEndCapture_params>(made).hStream);
  if (in.captures.erase({std::this_thread::get_id(), stream}) == 0)
    std::erase_if(in.captures, [stream](const auto& each) { return each.second == stream; });
}

// Virtual memory management

void before_vmm_created(tracer& /*in*/, call& made) {
  const auto& given = parameters_of<cuMemCreate_params>(made);
  const bool on_device = given.prop != nullptr && given.prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  made.device = on_device ? std::optional(given.prop->location.id) : std::nullopt;
  made.bytes = on_device ? static_cast<std::int64_t>(given.size) : 0;
}

void vmm_created(tracer& in, call& made) {
  record_allocation(in, made, family::vmm, *parameters_of<cuMemCreate_params>(made).handle);
}

void vmm_mapped(tracer& in, call& made) {
  const auto& given = parameters_of<cuMemMap_params>(made);
  in.recorder.record(events::mapped{given.ptr, static_cast<std::int64_t>(given.size), given.handle});
}

void vmm_retained(tracer& in, call& made) {
  const auto& given = parameters_of<cuMemRetainAllocationHandle_params>(made);
  in.recorder.record(events::handle_retained{handle_of(given.addr), *given.handle});
}

void before_vmm_unmapped(tracer& in, call& made) {
  made.device = in.recorder.account().live().device_of_address(parameters_of<cuMemUnmap_params>(made).ptr);
}

void vmm_unmapped(tracer& in, call& made) {
  const auto& given = parameters_of<cuMemUnmap_params>(made);
  in.recorder.record(events::unmapped{given.ptr, static_cast<std::int64_t>(given.size), made.began});
}

void before_vmm_released(tracer& in, call& made) {
  made.device =
      in.recorder.account().live().device_of_handle(parameters_of<cuMemRelease_params>(made).handle);
}

void vmm_released(tracer& in, call& made) {
  in.recorder.record(events::handle_released{parameters_of<cuMemRelease_params>(made).handle, made.began});
}

constexpr call_kind allocation_kinds[] = {
    allocates<cuMemAlloc_v2_params, family::plain>("cuMemAlloc_v2"),
    allocates<cuMemAllocManaged_params, family::managed>("cuMemAllocManaged"),
    {.name = "cuMemAllocPitch_v2",
     .cost = cost::named,
     .has_owner = true,
     .succeeded = pitched_allocation_made},
    frees<cuMemFree_v2_params>("cuMemFree_v2", cost::named),

    allocates_from_pool<cuMemAllocAsync_params>("cuMemAllocAsync"),
    allocates_from_pool<cuMemAllocFromPoolAsync_params>("cuMemAllocFromPoolAsync"),
    frees<cuMemFreeAsync_params>("cuMemFreeAsync", cost::pooled),
    {.name = "cuDeviceGetDefaultMemPool",
     .succeeded =
         pool_of_device_named<cuDeviceGetDefaultMemPool_params, &cuDeviceGetDefaultMemPool_params::pool_out>},
    {.name = "cuDeviceGetMemPool",
     .succeeded = pool_of_device_named<cuDeviceGetMemPool_params, &cuDeviceGetMemPool_params::pool>},
    {.name = "cuMemPoolCreate", .succeeded = pool_created},
    {.name = "cuMemPoolDestroy", .cost = cost::named, .before = before_pool_destroyed},

    {.name = "cuMemCreate",
     .cost = cost::named,
     .has_owner = true,
     .before = before_vmm_created,
     .succeeded = vmm_created},
    {.name = "cuMemMap", .cost = cost::named, .succeeded = vmm_mapped},
    {.name = "cuMemRetainAllocationHandle", .succeeded = vmm_retained},
    {.name = "cuMemUnmap", .cost = cost::named, .before = before_vmm_unmapped, .succeeded = vmm_unmapped},
    {.name = "cuMemRelease", .cost = cost::named, .before = before_vmm_released, .succeeded = vmm_released},

    begins_capture<cuStreamBeginCapture_v2_params>("cuStreamBeginCapture_v2"),
#if CUDA_VERSION >= 12030
    begins_capture<cuStreamBeginCaptureToGraph_params>("cuStreamBeginCaptureToGraph"),
#endif
    {.name = "cuStreamEndCapture", .before = before_capture_ends},
    {.name = "cuGraphAddMemAllocNode", .has_owner = true, .succeeded = record_allocation_node},
};

}  // namespace

std::span<const call_kind> allocation_calls() { return allocation_kinds; }

}  // namespace cumemlab::explain
