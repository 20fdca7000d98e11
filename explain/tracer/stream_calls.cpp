// The calls that take no memory, but order work or can block their thread.

#include "tracer/call_parameters.hpp"

namespace cumemlab::explain {
namespace {

void after_synchronizing(tracer& in, const call& made) {
  if (in.has_used_pools && made.device && in.recorder.knows(*made.device))
    in.recorder.record(events::synchronized{*made.device});
}

void context_synchronized(tracer& in, call& made) {
  after_synchronizing(in, made);
  in.queued = 0;
  if (in.scenarios) in.scenarios->synchronize(std::nullopt);
}

void stream_synchronized(tracer& in, call& made) {
  after_synchronizing(in, made);
  // Only the one stream has been emptied, and with others the count is an upper bound.
  if (in.stream_devices.size() <= 1) in.queued = 0;
  if (in.scenarios)
    in.scenarios->synchronize(stream_of(made, parameters_of<cuStreamSynchronize_params>(made).hStream));
}

void event_synchronized(tracer& in, call& made) {
  if (in.scenarios)
    in.scenarios->synchronize_event(subject<&cuEventSynchronize_params::hEvent>(made.parameters));
}

template <typename Parameters, void (scenario_writer::*write)(handle, handle), bool event_first>
constexpr call_kind orders(std::string_view name) {
  return {.name = name,
          .succeeded =
              [](tracer& in, call& made) {
                const auto& given = parameters_of<Parameters>(made);
                const handle event = handle_of(given.hEvent);
                const handle stream = stream_of(made, given.hStream);
                if (in.scenarios && in.captures.empty())
                  (*in.scenarios.*write)(event_first ? event : stream, event_first ? stream : event);
              },
          .wait = wait::queues,
          .only_to_record = true};
}

template <auto... members>
constexpr call_kind copies(std::string_view name) {
  return {.name = name, .wait = wait::copies, .copied = [](const void* parameters) {
            return std::array<handle, 2>{member_of(parameters, members)...};
          }};
}

template <typename Parameters>
constexpr call_kind copies_rows(std::string_view name) {
  return {
      .name = name, .wait = wait::copies, .copied = [](const void* parameters) {
        const auto* copy = static_cast<const Parameters*>(parameters)->pCopy;
        const auto address = [](CUmemorytype type, const void* host, CUdeviceptr unified) -> handle {
          return type == CU_MEMORYTYPE_HOST ? handle_of(host) : type == CU_MEMORYTYPE_UNIFIED ? unified : 0;
        };
        if (copy == nullptr) return std::array<handle, 2>{};
        return std::array{address(copy->srcMemoryType, copy->srcHost, copy->srcDevice),
                          address(copy->dstMemoryType, copy->dstHost, copy->dstDevice)};
      }};
}

// The beginnings of these calls' parameters, which older toolkits lack.
struct batch_parameters {
  const CUdeviceptr *destinations, *sources;
  const std::size_t* sizes;
  std::size_t count;
};
struct copy_parameters {
  CUdeviceptr destination, source;
};

// A batch is known by its first copy.
constexpr call_kind copies_batch(std::string_view name) {
  return {.name = name, .wait = wait::copies, .copied = [](const void* parameters) {
            const auto& batch = *static_cast<const batch_parameters*>(parameters);
            if (batch.count == 0 || batch.destinations == nullptr || batch.sources == nullptr)
              return std::array<handle, 2>{};
            return std::array<handle, 2>{*batch.destinations, *batch.sources};
          }};
}

constexpr call_kind synchronizes(std::string_view name, void (*succeeded)(tracer&, call&)) {
  return {.name = name, .before = before_pools_shrink, .succeeded = succeeded, .wait = wait::asked};
}

constexpr call_kind stream_kinds[] = {
    synchronizes("cuCtxSynchronize", context_synchronized),
#if CUDA_VERSION >= 13000
    synchronizes("cuCtxSynchronize_v2", context_synchronized),
#endif
    synchronizes("cuStreamSynchronize", stream_synchronized),
    synchronizes("cuEventSynchronize", event_synchronized),
    orders<cuEventRecord_params, &scenario_writer::record_event, true>("cuEventRecord"),
    orders<cuEventRecordWithFlags_params, &scenario_writer::record_event, true>("cuEventRecordWithFlags"),
    orders<cuStreamWaitEvent_params, &scenario_writer::wait, false>("cuStreamWaitEvent"),

    {.name = "cuMemcpy", .wait = wait::asked},
    {.name = "cuMemcpyHtoD_v2", .wait = wait::asked},
    {.name = "cuMemcpyDtoH_v2", .wait = wait::asked},
    {.name = "cuMemcpy2D_v2", .wait = wait::asked},
    {.name = "cuMemcpy2DUnaligned_v2", .wait = wait::asked},
    {.name = "cuMemcpy3D_v2", .wait = wait::asked},
    {.name = "cuMemcpyPeer", .wait = wait::asked},
    {.name = "cuMemcpy3DPeer", .wait = wait::asked},
    copies<&cuMemcpyAsync_params::dst, &cuMemcpyAsync_params::src>("cuMemcpyAsync"),
    copies<&cuMemcpyHtoDAsync_v2_params::srcHost>("cuMemcpyHtoDAsync_v2"),
    copies<&cuMemcpyDtoHAsync_v2_params::dstHost>("cuMemcpyDtoHAsync_v2"),
    copies_rows<cuMemcpy2DAsync_v2_params>("cuMemcpy2DAsync_v2"),
    copies_rows<cuMemcpy3DAsync_v2_params>("cuMemcpy3DAsync_v2"),
    copies<&copy_parameters::destination, &copy_parameters::source>("cuMemcpyWithAttributesAsync"),
    copies_batch("cuMemcpyBatchAsync"),
    copies_batch("cuMemcpyBatchAsync_v2"),
    {.name = "cuMemcpy3DBatchAsync", .wait = wait::queues},
    {.name = "cuMemcpy3DBatchAsync_v2", .wait = wait::queues},
    {.name = "cuMemcpy3DWithAttributesAsync", .wait = wait::queues},
    {.name = "cuMemcpyDtoDAsync_v2", .wait = wait::queues},
    {.name = "cuMemcpyPeerAsync", .wait = wait::queues},
    {.name = "cuMemcpy3DPeerAsync", .wait = wait::queues},
    {.name = "cuLaunchHostFunc", .wait = wait::queues},
    {.name = "cuLaunchHostFunc_v2", .wait = wait::queues},
    {.name = "cuStreamAddCallback", .wait = wait::queues},
    {.name = "cuMemsetD8Async", .wait = wait::queues},
    {.name = "cuMemsetD32Async", .wait = wait::queues},
};

}  // namespace

std::span<const call_kind> stream_calls() { return stream_kinds; }

}  // namespace cumemlab::explain
