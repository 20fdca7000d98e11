# find_package(cumemlab) gives the program as the target cumemlab::cumemlab, and:
#
#   cumemlab_add_workload(NAME name COMMAND program [arguments...] [BUDGET size [BUDGET_ON peak|needed]]
#                         [EXPECTED folder] [STOP_AFTER seconds] [WORKING_DIRECTORY folder])
#
# That adds the test `name`, which runs the program under `cumemlab run`. The program may be a target.

if(NOT TARGET cumemlab::cumemlab)
  get_filename_component(cumemlab_PROGRAM "${CMAKE_CURRENT_LIST_DIR}/../../../bin/cumemlab" ABSOLUTE)
  add_executable(cumemlab::cumemlab IMPORTED GLOBAL)
  set_target_properties(cumemlab::cumemlab PROPERTIES IMPORTED_LOCATION "${cumemlab_PROGRAM}")
endif()

function(cumemlab_add_workload)
  cmake_parse_arguments(PARSE_ARGV 0 given "" "NAME;BUDGET;BUDGET_ON;EXPECTED;STOP_AFTER;WORKING_DIRECTORY" COMMAND)
  # A keyword without its value, as from an unset variable, must not turn a check off.
  if(NOT given_NAME OR NOT given_COMMAND OR given_UNPARSED_ARGUMENTS OR given_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "cumemlab_add_workload needs NAME and COMMAND, and a value after each keyword. "
      "It cannot use: ${given_UNPARSED_ARGUMENTS} ${given_KEYWORDS_MISSING_VALUES}")
  endif()
  set(options)
  foreach(keyword BUDGET BUDGET_ON EXPECTED STOP_AFTER)
    list(FIND ARGV ${keyword} place)
    if(place LESS 0)
      continue()
    elseif("${given_${keyword}}" STREQUAL "")
      message(FATAL_ERROR "cumemlab_add_workload: the value of ${keyword} is empty")
    elseif(keyword STREQUAL "EXPECTED")
      get_filename_component(given_EXPECTED "${given_EXPECTED}" ABSOLUTE)
      list(APPEND options --strict)
    endif()
    string(TOLOWER "--${keyword}" option)
    string(REPLACE _ - option ${option})
    list(APPEND options ${option} "${given_${keyword}}")
  endforeach()

  list(POP_FRONT given_COMMAND program)
  if(TARGET "${program}")
    set(program "$<TARGET_FILE:${program}>")
  endif()
  if(NOT given_WORKING_DIRECTORY)
    set(given_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  add_test(NAME ${given_NAME} WORKING_DIRECTORY "${given_WORKING_DIRECTORY}"
    COMMAND cumemlab::cumemlab run --name ${given_NAME} -o "${CMAKE_BINARY_DIR}/cumemlab-results/${given_NAME}"
      --overwrite --no-report ${options} -- "${program}" ${given_COMMAND})
  set_tests_properties(${given_NAME} PROPERTIES LABELS gpu RESOURCE_LOCK gpu SKIP_RETURN_CODE 77)
endfunction()
