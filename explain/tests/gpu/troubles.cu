// Plants the trouble that its first argument names. Those that end in a failure exit with 1.
// With --fixed, a trouble takes the remedy that `explain` gives for it.
// full, crowded, kept, stack and code take all or most of the card.

#include <cuda.h>
#include <unistd.h>

#include <map>
#include <vector>

#include "probe/driver_api.hpp"
#include "probe/gate.cuh"
#include "probe/pools.hpp"

using probe::mib;

bool is_fixed = false;

__global__ void nothing() {}
__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}
__global__ void deep(volatile int* out, int place) {
  volatile int frame[8192];
  for (int i = 0; i < 8192; ++i) frame[i] = i;
  if (out != nullptr) *out = frame[place];
}
void load_table();

std::size_t free_bytes() {
  std::size_t free = 0, total = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

void* block_of(std::size_t bytes) {
  void* block = nullptr;
  CHECK(cudaMalloc(&block, bytes));
  return block;
}

void* from_pool(cudaMemPool_t pool, std::size_t bytes, cudaStream_t stream) {
  void* block = nullptr;
  CHECK(cudaMallocFromPoolAsync(&block, bytes, pool, stream));
  return block;
}

void full() {
  block_of(free_bytes() - 1024 * mib);
  block_of((is_fixed ? 512 : 2048) * mib);
}

void crowded() { block_of(free_bytes() + 256 * mib); }

void stack() {
  if (is_fixed) deep<<<1, 1>>>(nullptr, 0);
  block_of(free_bytes() - 1024 * mib);
  deep<<<1, 1>>>(nullptr, 0);
  CHECK(cudaGetLastError());
}

void code() {
  if (is_fixed) load_table();
  block_of(free_bytes() - 16 * mib);
  load_table();
  CHECK(cudaGetLastError());
}

// A loop with small blocks, whose buffer grows once too often.
void pending() {
  const probe::stream stream(cudaStreamNonBlocking);
  probe::pool pool;
  probe::create_pool(pool, 2560 * mib);
  for (int round = 0; round < 200; ++round) {
    void* scratch = from_pool(pool, (1 + round % 7) * mib, stream);
    void* buffer = from_pool(pool, (round < 199 ? 100 + round : 1600) * mib, stream);
    spin<<<1, 1, 0, stream>>>(round < 199 ? 100'000 : 1'000'000'000);
    CHECK(cudaFreeAsync(buffer, stream));
    CHECK(cudaFreeAsync(scratch, stream));
    if (round % 4 == 2) CHECK(cudaStreamSynchronize(stream));
  }
  if (is_fixed) CHECK(cudaStreamSynchronize(stream));
  from_pool(pool, 1920 * mib, stream);
}

void holes() {
  const probe::stream stream(cudaStreamNonBlocking);
  probe::pool pool;
  probe::create_pool(pool, 2560 * mib);
  void* large = from_pool(pool, 1920 * mib, stream);
  spin<<<1, 1, 0, stream>>>(1'000'000'000);
  CHECK(cudaFreeAsync(large, stream));
  void* front = from_pool(pool, 640 * mib, stream);
  from_pool(pool, 960 * mib, stream);
  CHECK(cudaFreeAsync(front, stream));
  if (is_fixed) CHECK(cudaStreamSynchronize(stream));
  from_pool(pool, 768 * mib, stream);
}

void capped() {
  probe::pool pool;
  probe::create_pool(pool, (is_fixed ? 512 : 256) * mib);
  for (int i = 0; i < 3; ++i) from_pool(pool, 128 * mib, nullptr);
}

// The driver would take from the pool for cudaMalloc, but does not for a graph's allocation node.
void kept() {
  probe::pool pool;
  probe::create_pool(pool);
  probe::set_release_threshold(pool, UINT64_MAX);
  CHECK(cudaFreeAsync(from_pool(pool, free_bytes() - 48 * mib, nullptr), nullptr));
  CHECK(cudaDeviceSynchronize());
  if (is_fixed) CHECK(cudaMemPoolTrimTo(pool, 0));
  const probe::stream stream(cudaStreamNonBlocking);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  void* block = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaMallocAsync(&block, 2048 * mib, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&runnable, graph));
  CHECK(cudaGraphLaunch(runnable, stream));
  CHECK(cudaStreamSynchronize(stream));
}

// A pool's cap stands for the host's limit, which it would not be safe to reach.
void pinned() {
  const cudaMemPoolProps on_host{.allocType = cudaMemAllocationTypePinned,
                                 .location = {cudaMemLocationTypeHostNuma, 0},
                                 .maxSize = 128 * mib};
  probe::pool pool;
  CHECK(cudaMemPoolCreate(&pool.handle, &on_host));
  for (int i = 0; i < (is_fixed ? 2 : 64); ++i) from_pool(pool, 16 * mib, nullptr);
}

void leak() {
  for (int i = 0; i < 200; ++i) {
    void* block = block_of(4 * mib);
    usleep(5000);
    if (is_fixed) CHECK(cudaFree(block));
  }
}

void survivors() {
  probe::pool pool, own;
  probe::create_pool(pool, 512 * mib);
  probe::create_pool(own);
  std::vector<void*> blocks;
  for (int i = 0; i < 256; ++i)
    blocks.push_back(from_pool(is_fixed && i % 16 == 0 ? own : pool, 2 * mib, nullptr));
  for (int i = 0; i < 256; ++i) CHECK(i % 16 == 0 ? cudaSuccess : cudaFreeAsync(blocks[i], nullptr));
  CHECK(cudaDeviceSynchronize());
  from_pool(pool, 64 * mib, nullptr);
}

void recovers() {
  probe::pool pool;
  probe::create_pool(pool, 64 * mib);
  void* block = nullptr;
  probe::allocation_outcome(cudaMallocFromPoolAsync(&block, 96 * mib, pool, nullptr));
  CHECK(cudaFreeAsync(from_pool(pool, 48 * mib, nullptr), nullptr));
}

// Each waits behind a kernel of about 50 ms.
__noinline__ void stall_in_free(cudaStream_t stream) {
  void* block = block_of(mib);
  spin<<<1, 1, 0, stream>>>(100'000'000);
  CHECK(cudaFree(block));
}

__noinline__ void stall_in_copy(cudaStream_t stream, void* block) {
  int word = 0;
  spin<<<1, 1, 0, stream>>>(100'000'000);
  CHECK(cudaMemcpyAsync(&word, block, sizeof word, cudaMemcpyDeviceToHost, stream));
}

__noinline__ void stall_in_queue(cudaStream_t stream) {
  spin<<<1, 1, 0, stream>>>(100'000'000);
  for (int i = 0; i < 1500; ++i) spin<<<1, 1, 0, stream>>>(0);
  CHECK(cudaGetLastError());
}

void stalls() {
  const probe::stream stream(cudaStreamNonBlocking);
  const probe::pinned<int> word;
  void* block = block_of(mib);
  stall_in_free(stream);
  stall_in_copy(stream, block);
  stall_in_queue(stream);
  spin<<<1, 1, 0, stream>>>(100'000'000);
  load_table();
  spin<<<1, 1, 0, stream>>>(100'000'000);
  CHECK(cudaMemcpyAsync(word.handle, block, sizeof(int), cudaMemcpyDeviceToHost, stream));
  CHECK(cudaStreamSynchronize(stream));
}

#if CUDA_VERSION >= 13000
// Pools outside device memory, a green context, and an allocation node of the general kind.
void newer_calls() {
  CHECK(cudaFree(nullptr));
  cudaMemPool_t pool = nullptr;
  cudaMemLocation host{cudaMemLocationTypeHost, 0}, device{cudaMemLocationTypeDevice, 0};
  CHECK(cudaMemGetDefaultMemPool(&pool, &host, cudaMemAllocationTypePinned));
  from_pool(pool, 24 * mib, nullptr);
  CHECK(cudaMemGetDefaultMemPool(&pool, &device, cudaMemAllocationTypeManaged));
  from_pool(pool, 8 * mib, nullptr);

  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaGraphNodeParams allocation{cudaGraphNodeTypeMemAlloc};
  allocation.alloc.poolProps = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, device};
  allocation.alloc.bytesize = 64 * mib;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &allocation));
  CHECK(cudaGraphInstantiate(&runnable, graph));
  CHECK(cudaGraphLaunch(runnable, nullptr));

  CUdevResource all{}, part{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  unsigned parts = 1;
  CHECK(DRIVER(cuDeviceGetDevResource)(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &all, nullptr, 0, 16));
  CHECK(DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1));
  CHECK(DRIVER(cuGreenCtxCreate)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK(DRIVER(cuGreenCtxStreamCreate)(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  CHECK(DRIVER(cuCtxFromGreenCtx)(&context, green));
  CHECK(DRIVER(cuCtxSetCurrent)(context));
  block_of(40 * mib);
  nothing<<<1, 1, 0, stream>>>();
  CHECK(cudaDeviceSynchronize());
}
#else
void newer_calls() {}
#endif

void neighbour() {
  block_of(2048 * mib);
  std::puts("ready");
  std::fflush(stdout);
  sleep(60);
}

int main(int argc, char** argv) try {
  is_fixed = argc > 2;
  const std::map<std::string, void (*)()> troubles{{"full", full},           {"crowded", crowded},
                                                   {"stack", stack},         {"code", code},
                                                   {"pending", pending},     {"holes", holes},
                                                   {"capped", capped},       {"kept", kept},
                                                   {"pinned", pinned},       {"leak", leak},
                                                   {"survivors", survivors}, {"recovers", recovers},
                                                   {"stalls", stalls},       {"newer_calls", newer_calls},
                                                   {"neighbour", neighbour}};
  troubles.at(argv[1])();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
