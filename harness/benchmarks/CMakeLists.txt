find_package(benchmark REQUIRED)

add_executable(fleet fleet.cpp)
target_link_libraries(fleet PRIVATE corpus benchmark::benchmark_main)
set_target_properties(fleet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
