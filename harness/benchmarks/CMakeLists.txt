find_package(benchmark REQUIRED)

add_executable(fleet fleet.cpp)
target_link_libraries(fleet PRIVATE corpus benchmark::benchmark_main)
add_executable(replay_speed replay.cpp)
target_link_libraries(replay_speed PRIVATE replay benchmark::benchmark_main)
add_executable(score_model score_model.cpp)
target_link_libraries(score_model PRIVATE replay)
set_target_properties(fleet replay_speed score_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
