#include <set>

#include "replay/shrunk_report.hpp"

namespace cumemlab {
namespace {

std::string size_code(long long bytes) {
  if (bytes == probe::keep_all) return "~0ULL";
  return bytes != 0 && bytes % (1 << 20) == 0 ? fmt::format("{} * MiB", bytes >> 20) : fmt::to_string(bytes);
}

constexpr const char* gate_code = R"(
// Stands for real work: it runs until the host sets its flag, or for about a second.
__global__ void work(volatile int* done) {
  for (long long start = clock64(); !*done && clock64() - start < 2000000000LL;) {}
}
)";

// One line for each step but the last.
struct call_writer {
  probe::stream_gates gates;
  std::map<int, int> flag_of;
  int flags = 0;

  std::string line_for(const scenario_step& step) {
    const bool was_busy = step.stream >= 0 && step.stream < std::ssize(gates.behind) &&
                          gates.behind[step.stream].contains(step.stream);
    std::string ended;
    for (const int gate : gates.take(step, 0)) ended += fmt::format("done[{}] = 1; ", flag_of[gate]);
    switch (step.op) {
      case operation::alloc:
        return fmt::format("CHECK(cudaMallocFromPoolAsync(&{}, {}, pool, s{}));", step.name,
                           size_code(step.bytes), step.stream);
      case operation::free:
        return fmt::format("CHECK(cudaFreeAsync({}, s{}));", step.name, step.stream);
      case operation::busy:
        if (was_busy) return fmt::format("// s{} is still busy.", step.stream);
        return fmt::format("work<<<1, 1, 0, s{}>>>(done + {}); CHECK(cudaGetLastError());", step.stream,
                           flag_of[step.stream] = flags++);
      case operation::wait:
        return fmt::format("CHECK(cudaEventRecord(event, s{})); CHECK(cudaStreamWaitEvent(s{}, event));",
                           step.awaited, step.stream);
      case operation::sync:
        return ended + (step.stream == probe::every_stream
                            ? "CHECK(cudaDeviceSynchronize());"
                            : fmt::format("CHECK(cudaStreamSynchronize(s{}));", step.stream));
      case operation::finish:
        return ended + "usleep(20000);  // The work ends, with no synchronizing call.";
      case operation::trim:
        break;
    }
    return "CHECK(cudaMemPoolTrimTo(pool, 0));";
  }
};

}  // namespace

reproducer straight_line_reproducer(const shrunk_scenario& shrunk, const std::string& title,
                                    bool has_workaround) {
  const scenario named = scenario_of(shrunk.pool, shrunk.steps);
  call_writer writer;
  std::vector<std::string> calls;
  std::vector<std::string> pointers;
  std::set<operation> used;
  named.for_each([&](const scenario_step& step) {
    if (step.op == operation::alloc) pointers.push_back(fmt::format("*{}", step.name));
    used.insert(step.op);
    calls.push_back("  " + writer.line_for(step) + "\n");
    return true;
  });
  calls.pop_back();

  std::string setup = fmt::format("  cudaStream_t {};\n ", joined(named.streams));
  for (const std::string& each : named.streams)
    setup += fmt::format(" CHECK(cudaStreamCreateWithFlags(&{}, cudaStreamNonBlocking));", each);
  if (shrunk.pool.keep != 0) {
    setup += fmt::format(
        "\n  unsigned long long keep = {};\n  CHECK(cudaMemPoolSetAttribute(pool, "
        "cudaMemPoolAttrReleaseThreshold, &keep));",
        size_code(shrunk.pool.keep));
  }
  if (used.contains(operation::wait))
    setup += "\n  cudaEvent_t event; CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));";
  if (writer.flags > 0) {
    setup += fmt::format(
        "\n  volatile int* done; CHECK(cudaMallocHost((void**)&done, {0} * sizeof(int)));\n  for (int i = 0; "
        "i < {0}; ++i) done[i] = 0;",
        writer.flags);
  }

  reproducer made{has_workaround, {"nvcc", "-arch=all-major", "-o", "repro", "repro.cu"}};
  made.source = fmt::format(
      R"(// {title}
// Build: {build}
// Run:   {usage}    Exits with {exits}.
#include <cstdio>
{sleep}
#define CHECK(call) if (cudaError_t error = (call)) {{ \
  printf("COULD NOT RUN: line %d: %s\n", __LINE__, cudaGetErrorName(error)); return 2; }}
const size_t MiB = 1 << 20;
{gate}
int main({arguments}) {{
  cudaMemPoolProps properties = {{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {{cudaMemLocationTypeDevice, 0}}}};
  properties.maxSize = {limit};
  cudaMemPool_t pool;
  CHECK(cudaMemPoolCreate(&pool, &properties));
{setup}
  void {pointers};

{calls}{workaround}  cudaError_t last = cudaMallocFromPoolAsync(&{last}, {bytes}, pool, s{stream});

  if (last != cudaErrorMemoryAllocation) CHECK(last);
  printf("%s: the last allocation gave %s\n", last ? "REPRODUCED" : "NOT REPRODUCED", cudaGetErrorName(last));
  return last != cudaSuccess;
}}
)",
      fmt::arg("title", title), fmt::arg("build", joined(made.build_command, " ")),
      fmt::arg("usage", made.usage()), fmt::arg("exits", exit_meanings),
      fmt::arg("sleep", used.contains(operation::finish) ? "#include <unistd.h>\n" : ""),
      fmt::arg("gate", writer.flags > 0 ? gate_code : ""),
      fmt::arg("arguments", has_workaround ? "int argc, char**" : ""),
      fmt::arg("limit",
               shrunk.pool.limit % (1 << 20) == 0
                   ? size_code(shrunk.pool.limit)
                   : fmt::format("{} * MiB + {}", shrunk.pool.limit >> 20, shrunk.pool.limit % (1 << 20))),
      fmt::arg("setup", setup), fmt::arg("pointers", joined(pointers)), fmt::arg("calls", joined(calls, "")),
      fmt::arg("workaround",
               has_workaround ? "  if (argc > 1) CHECK(cudaDeviceSynchronize());  // The workaround.\n" : ""),
      fmt::arg("last", pointers.back().substr(1)), fmt::arg("bytes", size_code(shrunk.steps.back().bytes)),
      fmt::arg("stream", shrunk.steps.back().stream));
  return made;
}

}  // namespace cumemlab
