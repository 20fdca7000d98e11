// Under stream capture cuBLAS cannot lend a GEMM the handle's own workspace, so it may give the graph an
// allocation node for one. This captures the same GEMM again and again and keeps the graphs, with and
// without a workspace from the caller.

#include <cublas_v2.h>

#include <deque>
#include <vector>

#include "probe/gate.cuh"
#include "probe/graphs.hpp"
#include "probe/probe.hpp"

// Small and deep, so that cuBLAS splits the sum and needs room for the parts.
constexpr int side = 128, depth = 32768;

void record_nodes(probe::state& state, cudaGraph_t graph) {
  std::size_t count = 0;
  CHECK(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  CHECK(cudaGraphGetNodes(graph, nodes.data(), &count));
  long long kernels = 0, allocations = 0;
  for (const cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    CHECK(cudaGraphNodeGetType(node, &type));
    kernels += type == cudaGraphNodeTypeKernel;
    allocations += type == cudaGraphNodeTypeMemAlloc;
  }
  state.record("kernel_nodes", kernels);
  state.record("allocation_nodes", allocations);
}

// Behind a gate, all of them are in flight at once.
void launch_all(probe::state& state, const std::deque<probe::captured_graph>& graphs,
                const std::deque<probe::stream>& streams) {
  probe::gate gate;
  probe::owned<cudaEvent_t, cudaEventDestroy> opened;
  CHECK(cudaEventCreate(&opened.handle));
  gate.close(streams[0]);
  CHECK(cudaEventRecord(opened, streams[0]));
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    CHECK(cudaStreamWaitEvent(streams[i % streams.size()], opened));
    CHECK(cudaGraphLaunch(graphs[i].executable, streams[i % streams.size()]));
  }
  gate.open_in_time(state);
  CHECK(cudaDeviceSynchronize());
}

void capture_repeatedly(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(2048 * probe::mib);
  const std::size_t workspace_bytes = 32 * probe::mib;
  const probe::device_buffer<char> workspace(workspace_bytes);
  const probe::device_buffer<float> a(side * depth), c(side * side);
  CHECK(cudaMemset(a, 0, side * depth * sizeof(float)));
  std::deque<probe::stream> streams(state.word("launch_in") == "own_stream" ? 16 : 1);
  probe::owned<cublasHandle_t, cublasDestroy> handle;
  CHECK(cublasCreate(&handle.handle));
  CHECK(cublasSetStream(handle, streams[0]));
  if (state.word("workspace") == "callers") CHECK(cublasSetWorkspace(handle, workspace, workspace_bytes));
  const float one = 1, zero = 0;
  const auto gemm = [&] {
    CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, side, side, depth, &one, a, side, a, side, &zero, c,
                      side));
  };
  gemm();
  std::deque<probe::captured_graph> graphs;
  launch_all(state, graphs, streams);
  meter.zero();

  long long first = 0, last = 0;
  for (std::size_t count = 1; count <= 16; count *= 2) {
    while (graphs.size() < count) graphs.emplace_back(streams[0], gemm);
    launch_all(state, graphs, streams);
    last = meter.total(probe::at("held", "graphs", count));
    if (count == 1) first = last;
  }
  state.record("per_further_graph", (last - first) / 15);
  state.record("graph_pool", probe::graph_pool_bytes());
  record_nodes(state, graphs.back().graph);
}

EXPERIMENT("cublas_graph_workspace", /*revision*/ 1, "A captured GEMM gets a workspace of its own") {
  choice("workspace", "default|callers", "Whether cublasSetWorkspace is called");
  choice("launch_in", "one_stream|own_stream", "Where each graph is launched");
  bytes("held", "Held with this many graphs launched and kept");
  bytes("per_further_graph", "Added by each graph after the first");
  bytes("graph_pool", "Held by the pool for allocation nodes");
  count("kernel_nodes", "Kernel nodes in one graph");
  count("allocation_nodes", "Allocation nodes in one graph");

  meter_control();
  CASE("one_stream", capture_repeatedly);
  CASE("own_streams", capture_repeatedly, "launch_in=own_stream");
  CASE("callers_workspace", capture_repeatedly, "workspace=callers");
}
