add_library(parser_exercise STATIC parsers.cpp)
target_include_directories(parser_exercise PUBLIC .)
target_link_libraries(parser_exercise PUBLIC replay)

# Only the "fuzz" preset can link it.
add_executable(fuzz_parsers EXCLUDE_FROM_ALL entry.cpp)
target_link_libraries(fuzz_parsers PRIVATE parser_exercise)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
