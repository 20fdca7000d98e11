include(${PROJECT_SOURCE_DIR}/cmake/embed_inside.cmake)
add_job(accounting diagnosis nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(accounting PUBLIC ${PROJECT_SOURCE_DIR}/experiments ${CMAKE_CURRENT_BINARY_DIR}/embedded)
set_target_properties(accounting PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_job(command accounting compare logs)
compile_quickly(command)

configure_file(include/cumemlab.h ${PROJECT_BINARY_DIR}/include/cumemlab.h COPYONLY)

if(NOT CUMEMLAB_BUILD_EXPERIMENTS)
  return()
endif()
set(cupti_roots ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI ${CUDAToolkit_BIN_DIR}/../extras/CUPTI)
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${cupti_roots} PATH_SUFFIXES include)
find_library(CUPTI_LIBRARY cupti HINTS ${CUDAToolkit_LIBRARY_DIR} ${cupti_roots} PATH_SUFFIXES lib64)
if(NOT CUPTI_INCLUDE_DIR OR NOT CUPTI_LIBRARY)
  message(WARNING "This CUDA toolkit has no CUPTI, so `cumemlab explain` will run programs without a ledger.")
  return()
endif()

# GCC comes with libbacktrace, in a folder of its own.
file(GLOB gcc_folders /usr/lib/gcc/*/*)
find_library(CUMEMLAB_BACKTRACE libbacktrace.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} PATHS ${gcc_folders} REQUIRED)
cmake_path(GET CUMEMLAB_BACKTRACE PARENT_PATH backtrace_folder)
find_file(CUMEMLAB_BACKTRACE_HEADER backtrace.h HINTS ${backtrace_folder}/include REQUIRED)
configure_file(${CUMEMLAB_BACKTRACE_HEADER} backtrace/backtrace.h COPYONLY)  # Alone, as the rest is that compiler's.

add_job(tracer accounting ${CUMEMLAB_BACKTRACE} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tracer PUBLIC LINKER:--wrap=dl_iterate_phdr)
target_include_directories(tracer PUBLIC include)
target_include_directories(tracer SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${CUPTI_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/backtrace)
cmake_path(GET CUPTI_LIBRARY PARENT_PATH cupti_folder)
target_compile_definitions(tracer PRIVATE CUMEMLAB_CUPTI_FOLDER="${cupti_folder}")
set_source_files_properties(tracer/injection.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # So that others can link the rest.
set_target_properties(tracer PROPERTIES POSITION_INDEPENDENT_CODE ON)
# Each call into another page of code costs a pool's allocation tens of nanoseconds.
target_compile_options(tracer PRIVATE -fno-plt -fno-semantic-interposition -ftls-model=local-dynamic)

add_library(cumemlab_explain MODULE $<TARGET_OBJECTS:tracer>)
target_link_libraries(cumemlab_explain PRIVATE tracer)
# It shares a process with any C++ runtime, an older one included, so it brings its own and hides it.
# A sanitizer has to see that runtime's locks.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(cumemlab_explain PRIVATE -static-libstdc++ -static-libgcc)
endif()
target_link_options(cumemlab_explain PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/tracer/exports.map
  LINKER:-z,nodelete)
set_target_properties(cumemlab_explain PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CUMEMLAB_LIBEXEC})
