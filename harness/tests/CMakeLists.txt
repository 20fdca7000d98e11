find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/(layout|fakes)/")
add_executable(harness_tests ${test_sources})
target_include_directories(harness_tests PRIVATE .)
target_link_libraries(harness_tests PRIVATE accept replay parser_exercise GTest::gmock GTest::gtest_main)
target_compile_definitions(harness_tests PRIVATE
  RELEASED_PREFIX="${CUMEMLAB_RELEASED}" PROJECT_FOLDER="${PROJECT_SOURCE_DIR}" CUMEMLAB_PROGRAM="$<TARGET_FILE:cumemlab>"
  FAKE_PLAYER_PROGRAM="$<TARGET_FILE:fake_player>")
# Optimizing the tests would take longer than running them.
target_compile_options(harness_tests PRIVATE -O0)
add_executable(fake_player fakes/player.cpp)
target_link_libraries(fake_player PRIVATE replay)
add_dependencies(harness_tests cumemlab fake_player)
gtest_discover_tests(harness_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS harness TIMEOUT 300
  ENVIRONMENT CUMEMLAB_PREFIX=${CUMEMLAB_RELEASED})

foreach(job accept compare)
  add_test(NAME layout.${job} COMMAND_EXPAND_LISTS COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -M
    "-I$<JOIN:$<TARGET_PROPERTY:${job},INCLUDE_DIRECTORIES>,;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/layout/uses_check.cpp)
endforeach()
set_tests_properties(layout.accept layout.compare PROPERTIES LABELS harness)
set_tests_properties(layout.compare PROPERTIES PASS_REGULAR_EXPRESSION "check/judgement.hpp.*(No such file|not found)")
