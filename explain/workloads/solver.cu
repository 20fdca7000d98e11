// Power iteration with cuBLAS, as an example of a workload. Its argument is the matrix's side.

#include <cublas_v2.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s failed\n", what);
  std::exit(1);
}

__global__ void fill(float* values, std::size_t count) {
  const std::size_t place = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (place < count) values[place] = 1.0F + static_cast<float>(place % 7);
}

__attribute__((noinline)) float* make_array(std::size_t count) {
  float* values = nullptr;
  require(cudaMalloc(&values, count * sizeof(float)) == cudaSuccess, "cudaMalloc");
  fill<<<(count + 255) / 256, 256>>>(values, count);
  return values;
}

}  // namespace

int main(int argc, char** argv) {
  const int side = argc > 1 ? std::atoi(argv[1]) : 8192;
  constexpr int columns = 64;
  float* matrix = make_array(std::size_t(side) * side);
  float* vectors = make_array(std::size_t(side) * columns);
  float* products = make_array(std::size_t(side) * columns);
  cublasHandle_t blas = nullptr;
  require(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS, "cublasCreate");
  float norm = 1;
  for (int round = 0; round < 20; ++round) {
    const float scale = 1 / norm, zero = 0;
    require(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, side, columns, side, &scale, matrix, side, vectors,
                        side, &zero, products, side) == CUBLAS_STATUS_SUCCESS,
            "cublasSgemm");
    require(cublasSnrm2(blas, side, products, 1, &norm) == CUBLAS_STATUS_SUCCESS, "cublasSnrm2");
    std::swap(vectors, products);
  }
  std::printf("largest eigenvalue %g\n", norm);
}
