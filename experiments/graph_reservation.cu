// A CUDA graph of plain kernel nodes takes device memory, and destroying the graph does not give it back.
// This finds the call that takes it, the cost of a node, and which of the suggested remedies work.

#include "probe/probe.hpp"

__global__ void count_launch(int* launches) { ++*launches; }

// What the program holds apart from graphs. One launch up front keeps module loading out of the readings.
struct workload {
  probe::stream stream;
  probe::device_buffer<int> launches{1};

  workload() {
    enqueue(1);
    CHECK(cudaMemsetAsync(launches, 0, sizeof(int), stream));
    finish();
  }
  void enqueue(long long kernels) {
    for (long long i = 0; i < kernels; ++i) count_launch<<<1, 1, 0, stream>>>(launches);
    CHECK(cudaGetLastError());
  }
  int finish() {
    int count = 0;
    CHECK(cudaMemcpyAsync(&count, launches, sizeof(int), cudaMemcpyDefault, stream));
    CHECK(cudaStreamSynchronize(stream));
    return count;
  }
};

void capture(workload& work, long long nodes, probe::graph& graph) {
  CHECK(cudaStreamBeginCapture(work.stream, cudaStreamCaptureModeGlobal));
  work.enqueue(nodes);
  CHECK(cudaStreamEndCapture(work.stream, &graph.handle));
}

void graph_lifetime(probe::state& state) {
  probe::meter meter(state);
  const long long nodes = state.number("nodes");
  probe::require_free(64 * probe::mib + nodes * 8192);
  {
    workload work;
    meter.zero();
    long long taken = 0;
    {
      probe::graph graph;
      probe::graph_exec executable;
      capture(work, nodes, graph);
      meter.total("after_capture");
      CHECK(cudaGraphInstantiateWithFlags(&executable.handle, graph, 0));
      meter.total("after_instantiate");
      CHECK(cudaGraphLaunch(executable, work.stream));
      state.record("nodes_not_run", nodes - work.finish());
      taken = meter.total("after_launch");
    }  // cudaGraphExecDestroy and cudaGraphDestroy.
    CHECK(cudaDeviceSynchronize());
    const long long kept = meter.total("after_destroy");
    state.record("returned_by_destroy", taken - kept);
    CHECK(cudaDeviceGraphMemTrim(0));
    state.record("returned_by_trim", kept - meter.total("after_trim"));
    unsigned long long graph_pool = 0;
    CHECK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemHigh, &graph_pool));
    state.record("graph_pool_peak", graph_pool);

    probe::graph graph;
    probe::graph_exec executable;
    capture(work, nodes, graph);
    CHECK(cudaGraphInstantiateWithFlags(&executable.handle, graph, 0));
    CHECK(cudaGraphLaunch(executable, work.stream));
    work.finish();
    state.record("added_by_recapture", meter.total("after_recapture") - taken);
    // The meter moves in steps of 2 MiB, which would swamp the figure for a small graph.
    if (nodes >= 5000) state.record("per_node", taken / nodes);
  }
  CHECK(cudaDeviceReset());  // Ends this process's context, and touches no other process.
  workload work;
  meter.total("after_reset");
}

void without_graph(probe::state& state) {
  probe::meter meter(state);
  workload work;
  meter.zero();
  work.enqueue(state.number("nodes"));
  state.record("nodes_not_run", state.number("nodes") - work.finish());
  meter.total("after_launch");
}

EXPERIMENT("graph_reservation", /*revision*/ 1, "A destroyed graph's memory stays with the context") {
  number("nodes", 10000, 1, 400000, "Kernel nodes in the graph");
  bytes("after_capture", "Held after stream capture");
  bytes("after_instantiate", "Held after instantiation");
  count("nodes_not_run", "Kernels that did not run");
  bytes("after_launch", "Held after the launch");
  bytes("after_destroy", "Held after destroying graph and executable");
  bytes("returned_by_destroy", "Returned by destroying them");
  bytes("after_trim", "Held after cudaDeviceGraphMemTrim");
  bytes("returned_by_trim", "Returned by the trim");
  bytes("graph_pool_peak", "The most that the pool it trims ever held");
  bytes("after_recapture", "Held after a second graph's launch");
  bytes("added_by_recapture", "Added by that second graph");
  bytes("per_node", "Taken for each node");
  bytes("after_reset", "Held after cudaDeviceReset, in a new context");

  meter_control();
  CONTROL("no_graph", without_graph);
  CASE("nodes_{nodes}", graph_lifetime, "nodes=1|1000|5000|10000|20000|50000");
  share_process({without_graph, graph_lifetime});  // A graph's case ends in a new context.
}
