# A project of its own, which uses an installed cumemlab:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.25)
project(example_workloads LANGUAGES CUDA)
set(SIDE 8192 CACHE STRING "Of the solver's matrix; a larger one breaks its budget")

if(CMAKE_VERSION VERSION_LESS 3.25.2)
  # Debian 12's FindCUDAToolkit fails without this library, which newer toolkits lack.
  add_library(CUDA::nvToolsExt INTERFACE IMPORTED)
endif()
enable_language(CXX)
find_package(CUDAToolkit REQUIRED)
add_executable(solver solver.cu)
target_link_libraries(solver PRIVATE CUDA::cublas)

find_package(cumemlab REQUIRED)
enable_testing()
cumemlab_add_workload(NAME example_solver COMMAND solver ${SIDE} BUDGET 1200MiB)
