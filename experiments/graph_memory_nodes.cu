// A cudaMallocAsync under stream capture becomes an allocation node, which takes its memory from a second
// pool. That pool outlives the graph, and only cudaDeviceGraphMemTrim empties it. This is not the memory
// of graph_reservation, which no trim reaches.

#include <optional>

#include "probe/graphs.hpp"
#include "probe/pools.hpp"
#include "probe/probe.hpp"

void graph_lifetime(probe::state& state) {
  probe::meter meter(state);
  const long long bytes = state.number("block_mib") * probe::mib;
  probe::require_free(bytes + 64 * probe::mib);
  const cudaMemPool_t default_pool = probe::default_pool(state);
  const bool inside = state.word("allocate") == "inside";
  probe::stream stream;
  const auto show = [&](const char* step) {
    meter.total(probe::at("held", "after", step));
    state.record(probe::at("graph_pool", "after", step), probe::graph_pool_bytes());
  };
  meter.zero();

  void* block = nullptr;
  if (!inside) CHECK(cudaMalloc(&block, bytes));
  std::optional<probe::captured_graph> graph;
  graph.emplace(stream, [&] {
    if (inside) CHECK(cudaMallocAsync(&block, bytes, stream));
    CHECK(cudaMemsetAsync(block, 0, bytes, stream));
    if (inside) CHECK(cudaFreeAsync(block, stream));
  });
  show("instantiate");
  graph->launch_and_wait(stream);
  show("launch");

  graph.reset();
  if (!inside) CHECK(cudaFree(block));
  CHECK(cudaDeviceSynchronize());
  show("destroy");
  CHECK(cudaMemPoolTrimTo(default_pool, 0));
  show("pool_trim");
  CHECK(cudaDeviceGraphMemTrim(0));
  show("graph_trim");
}

EXPERIMENT("graph_memory_nodes", /*revision*/ 1,
           "Allocation nodes use a second pool that outlives the graph") {
  number("block_mib", 256, 1, 3072, "The allocation's size");
  choice("allocate", "inside|outside", "Inside the capture, or before it");
  bytes("held", "Device memory held");
  bytes("graph_pool", "Held by the pool for allocation nodes");

  meter_control();
  CASE("allocation_node", graph_lifetime);
  CASE("allocated_outside", graph_lifetime, "allocate=outside");
}
