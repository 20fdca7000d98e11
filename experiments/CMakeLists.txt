add_library(probe STATIC
  probe/command_line.cpp probe/experiment.cpp probe/loaded_driver.cpp
  probe/meter.cpp probe/state.cpp)
target_include_directories(probe PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(probe
  PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS} cumemlab_warnings
  PRIVATE CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json)

add_executable(gpu_info tools/gpu_info.cpp)
target_link_libraries(gpu_info PRIVATE probe fmt::fmt-header-only nlohmann_json::nlohmann_json)
compile_quickly(probe gpu_info)
set_source_files_properties(probe/command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(gpu_info PRIVATE CUMEMLAB_NVCC_VERSION="${CMAKE_CUDA_COMPILER_VERSION}")
# It opens cuBLAS by name, and has to find the one that the experiments are linked to.
cmake_path(GET CUDA_cublas_LIBRARY PARENT_PATH cublas_folder)
set_target_properties(gpu_info PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CUMEMLAB_LIBEXEC} BUILD_RPATH "${cublas_folder}")

add_executable(play_scenario tools/play_scenario.cu)
target_link_libraries(play_scenario PRIVATE probe)
set_target_properties(play_scenario PROPERTIES UNITY_BUILD OFF RUNTIME_OUTPUT_DIRECTORY ${CUMEMLAB_LIBEXEC})
set(CUMEMLAB_PLAYER play_scenario PARENT_SCOPE)

# The sources as they were built, for source hashes and reproducers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu *.cuh *.hpp *.cpp)
foreach(source IN LISTS sources)
  add_custom_command(OUTPUT ${CUMEMLAB_SHARE}/sources/${source} DEPENDS ${source} VERBATIM COMMENT ""
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CUMEMLAB_SHARE}/sources/${source})
  list(APPEND copies ${CUMEMLAB_SHARE}/sources/${source})
endforeach()
add_custom_target(built_sources DEPENDS ${copies})

file(GLOB experiment_files CONFIGURE_DEPENDS *.cu)
foreach(file IN LISTS experiment_files)
  cmake_path(GET file STEM name)
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE probe)
  # Loading cuBLAS takes time, so only an experiment that includes it is linked to it.
  file(STRINGS ${file} cublas_includes REGEX "#include <cublas")
  if(cublas_includes)
    target_link_libraries(${name} PRIVATE CUDA::cublas CUDA::cublasLt)
  endif()
  file(STRINGS ${file} benchmark_includes REGEX "#include <benchmark/")
  if(benchmark_includes)
    find_package(benchmark REQUIRED)
    target_link_libraries(${name} PRIVATE benchmark::benchmark)
  endif()
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF RUNTIME_OUTPUT_DIRECTORY ${CUMEMLAB_LIBEXEC}/experiments)
  add_dependencies(${name} built_sources)
  list(APPEND names ${name})
endforeach()
set(CUMEMLAB_EXPERIMENT_NAMES ${names} PARENT_SCOPE)
set(CUMEMLAB_CUBLAS_FOLDER ${cublas_folder} PARENT_SCOPE)
