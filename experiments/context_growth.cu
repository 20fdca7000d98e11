// A process holds memory that it never asked for: the context, and whatever its libraries set up. This reads
// that after each step of using cuBLAS, and after undoing each. It has no kernel, which would add to that.

#include <cublasLt.h>
#include <cublas_v2.h>

#include <vector>

#include "probe/probe.hpp"

constexpr int side = 4096, strip = 64 * side;  // Matrices are copied in strips of whole columns.
constexpr float one = 1, zero = 0;

void bare_context(probe::state& state) {
  probe::meter meter(state);
  meter.absolute("context");
}

// Whole numbers from -2 to 2, so that every sum in the product is exact. Each strip starts one number later.
void fill_randomly(float* matrix, unsigned seed) {
  std::vector<float> numbers(strip + side);
  for (float& each : numbers) each = static_cast<float>(((seed = seed * 1664525 + 1013904223) >> 16) % 5) - 2;
  for (int i = 0; i < side * side; i += strip)
    CHECK(cudaMemcpy(matrix + i, &numbers[i / strip], strip * sizeof(float), cudaMemcpyDefault));
}

std::vector<double> times(const float* matrix, const std::vector<double>& vector) {
  std::vector<double> product(side);
  std::vector<float> copy(strip);
  for (int i = 0; i < side * side; i += side) {
    if (i % strip == 0) CHECK(cudaMemcpy(&copy[0], matrix + i, strip * sizeof(float), cudaMemcpyDefault));
    for (int row = 0; row < side; ++row) product[row] += copy[i % strip + row] * vector[i / side];
  }
  return product;
}

// Compares C·v with A·(B·v), which involves every element of C at a fraction of a GEMM's cost.
const char* verify(const float* a, const float* b, const float* c) {
  std::vector<double> v(side);
  for (int i = 0; i < side; ++i) v[i] = i + 1;
  return times(c, v) == times(a, times(b, v)) ? "correct" : "wrong";
}

void gemm(cublasHandle_t handle, cudaDataType type, const void* a, const void* b, void* c) {
  const double one64 = 1, zero64 = 0;
  if (type == CUDA_R_32F) {
    CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, static_cast<const float*>(a),
                      side, static_cast<const float*>(b), side, &zero, static_cast<float*>(c), side));
  } else if (type == CUDA_R_64F) {
    const int half = side / 2;  // So that doubles fit in the same buffers.
    CHECK(cublasDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, half, half, half, &one64,
                      static_cast<const double*>(a), half, static_cast<const double*>(b), half, &zero64,
                      static_cast<double*>(c), half));
  } else {
    CHECK(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, a, type, side, b, type, side,
                       &zero, c, type, side, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }
  CHECK(cudaDeviceSynchronize());
}

void lt_matmul(cublasLtHandle_t handle, const float* a, const float* b, float* c) {
  probe::owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
  probe::owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layout;
  CHECK(cublasLtMatmulDescCreate(&operation.handle, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  CHECK(cublasLtMatrixLayoutCreate(&layout.handle, CUDA_R_32F, side, side, side));
  CHECK(cublasLtMatmul(handle, operation, &one, a, layout, b, layout, &zero, c, layout, c, layout, nullptr,
                       nullptr, 0, nullptr));
  CHECK(cudaDeviceSynchronize());
}

std::vector<cudaTextureObject_t> create_textures(float* data, long long count) {
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear = {data, cudaCreateChannelDesc<float>(), side * sizeof(float)};
  const cudaTextureDesc sampling{};
  std::vector<cudaTextureObject_t> textures(count);
  for (auto& texture : textures) CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return textures;
}

// Enough of them to outgrow the table that a context starts with.
void textures_alone(probe::state& state) {
  probe::meter meter(state);
  const probe::device_buffer<float> data(side);
  meter.zero();
  const auto textures = create_textures(data, state.number("textures"));
  meter.step("textures");
  for (const cudaTextureObject_t texture : textures) CHECK(cudaDestroyTextureObject(texture));
  meter.step("destroy_textures");
}

void use_cublas(probe::state& state) {
  probe::meter meter(state);
  probe::require_free(1536 * probe::mib);
  const probe::device_buffer<float> a(side * side), b(side * side), c(side * side);
  fill_randomly(a, 1);
  fill_randomly(b, 2);
  state.record("beyond_buffers", meter.read() - 3 * side * side * sizeof(float));
  meter.zero();

  cublasHandle_t first = nullptr, second = nullptr;
  CHECK(cublasCreate(&first));
  meter.step("handle");
  gemm(first, CUDA_R_32F, a, b, c);
  meter.step("sgemm");
  state.record("product", verify(a, b, c));
  gemm(first, CUDA_R_32F, a, b, c);
  meter.step("sgemm_again");
  if (probe::device_attribute(cudaDevAttrComputeCapabilityMajor) >= 8) {
    gemm(first, CUDA_R_16BF, a, b, c);
    meter.step("bf16_gemm");
  }
  gemm(first, CUDA_R_16F, a, b, c);
  meter.step("fp16_gemm");
  gemm(first, CUDA_R_64F, a, b, c);
  meter.step("fp64_gemm");
  cublasLtHandle_t lt = nullptr;
  CHECK(cublasLtCreate(&lt));
  lt_matmul(lt, a, b, c);
  meter.step("cublaslt");
  CHECK(cublasCreate(&second));
  meter.step("second_handle");
  const auto textures = create_textures(a, state.number("textures"));
  meter.step("textures");
  const long long peak = meter.total("peak");

  for (const cudaTextureObject_t texture : textures) CHECK(cudaDestroyTextureObject(texture));
  meter.step("destroy_textures");
  CHECK(cublasLtDestroy(lt));
  CHECK(cublasDestroy(second));
  CHECK(cublasDestroy(first));
  meter.step("destroy_handles");
  state.record("came_back", peak - meter.total("persists"));
}

EXPERIMENT("context_growth", /*revision*/ 1, "What the context and cuBLAS take beyond your own buffers") {
  number("textures", 1000, 0, 500000, "How many texture objects to create");
  bytes("context", "In use once the context exists");
  bytes("beyond_buffers", "Added by three matrices, beyond their size");
  bytes("handle", "Added by cublasCreate");
  bytes("sgemm", "Added by the first 4096 x 4096 SGEMM");
  outcome("product", "That SGEMM's result, checked on the host");
  bytes("sgemm_again", "Added by repeating it");
  bytes("bf16_gemm", "Added by a bf16 GEMM");
  bytes("fp16_gemm", "Added by an fp16 GEMM");
  bytes("fp64_gemm", "Added by an fp64 GEMM");
  bytes("cublaslt", "Added by a cuBLASLt handle and matmul");
  bytes("second_handle", "Added by a second cublasCreate");
  bytes("textures", "Added by the texture objects");
  bytes("peak", "All of those together");
  bytes("destroy_textures", "Change on destroying the texture objects");
  bytes("destroy_handles", "Change on destroying every handle");
  bytes("persists", "Still held with everything destroyed");
  bytes("came_back", "Returned from the peak");

  meter_control();
  CASE("context_lazy", bare_context, "CUDA_MODULE_LOADING=LAZY");
  CASE("context_eager", bare_context, "CUDA_MODULE_LOADING=EAGER");
  CASE("lazy", use_cublas, "CUDA_MODULE_LOADING=LAZY");
  CASE("eager", use_cublas, "CUDA_MODULE_LOADING=EAGER");
  CASE("workspace_4096_8", use_cublas, "CUDA_MODULE_LOADING=LAZY CUBLAS_WORKSPACE_CONFIG=:4096:8");
  CASE("workspace_16_8", use_cublas, "CUDA_MODULE_LOADING=LAZY CUBLAS_WORKSPACE_CONFIG=:16:8");
  CASE("many_textures", textures_alone, "CUDA_MODULE_LOADING=LAZY textures=200000");
}
