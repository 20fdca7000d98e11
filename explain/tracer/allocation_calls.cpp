// The calls that allocate and free an amount that they name, apart from the pools'.

#include "tracer/call_parameters.hpp"

namespace cumemlab::explain {
namespace {

template <typename Parameters, family which>
constexpr call_kind allocates(std::string_view name) {
  return {.name = name,
          .cost = cost::named,
          .has_owner = true,
          .before = asks_for<&Parameters::bytesize>,
          .succeeded =
              [](tracer& in, call& made) {
                record_allocation(in, made, which, *parameters_of<Parameters>(made).dptr);
              },
          .asks_for = request_kind::block};
}

void pitched_allocation_made(tracer& in, call& made) {
  const auto& given = parameters_of<cuMemAllocPitch_v2_params>(made);
  made.bytes = static_cast<std::int64_t>(*given.pPitch * given.Height);
  record_allocation(in, made, family::plain, *given.dptr);
}

// Pinned host memory

template <typename Parameters>
constexpr call_kind pins(std::string_view name) {
  return {.name = name,
          .cost = cost::named,
          .has_owner = true,
          .before = asks_for<&Parameters::bytesize>,
          .succeeded =
              [](tracer& in, call& made) {
                const auto& given = parameters_of<Parameters>(made);
                if constexpr (requires { given.pp; }) {
                  record_allocation(in, made, family::pinned, handle_of(*given.pp));
                } else {
                  record_allocation(in, made, family::pinned, handle_of(given.p));
                }
              },
          .asks_for = request_kind::host_block};
}

template <auto member>
constexpr call_kind frees(std::string_view name) {
  return {.name = name,
          .cost = cost::named,
          .before =
              [](tracer& in, call& made) {
                made.device =
                    in.recorder.account().live().device_of_address(subject<member>(made.parameters));
                if (in.scenarios) in.scenarios->free_at_once(subject<member>(made.parameters));
              },
          .succeeded =
              [](tracer& in, call& made) {
                in.recorder.record(events::freed{subject<member>(made.parameters), made.began});
              },
          .wait = wait::frees};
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
    frees<&cuMemFree_v2_params::dptr>("cuMemFree_v2"),

    pins<cuMemHostAlloc_params>("cuMemHostAlloc"),
    pins<cuMemAllocHost_v2_params>("cuMemAllocHost_v2"),
    pins<cuMemHostRegister_v2_params>("cuMemHostRegister_v2"),
    frees<&cuMemFreeHost_params::p>("cuMemFreeHost"),
    frees<&cuMemHostUnregister_params::p>("cuMemHostUnregister"),

    {.name = "cuMemCreate",
     .cost = cost::named,
     .has_owner = true,
     .before = before_vmm_created,
     .succeeded = vmm_created,
     .asks_for = request_kind::block},
    {.name = "cuMemMap", .cost = cost::named, .succeeded = vmm_mapped},
    {.name = "cuMulticastBindMem", .cost = cost::named},
    {.name = "cuMulticastBindMem_v2", .cost = cost::named},
    {.name = "cuMulticastBindAddr", .cost = cost::named},
    {.name = "cuMulticastBindAddr_v2", .cost = cost::named},
    {.name = "cuMemRetainAllocationHandle", .succeeded = vmm_retained},
    {.name = "cuMemUnmap", .cost = cost::named, .before = before_vmm_unmapped, .succeeded = vmm_unmapped},
    {.name = "cuMemRelease", .cost = cost::named, .before = before_vmm_released, .succeeded = vmm_released},
};

}  // namespace

std::span<const call_kind> allocation_calls() { return allocation_kinds; }

}  // namespace cumemlab::explain
