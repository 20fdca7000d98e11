# add_job(FOLDER [USED...]): a library of the sources in FOLDER, which can include its own headers and those of the
# libraries that it uses, and no others: its include path holds nothing but a link to FOLDER.
function(add_job folder)
  set(include_path ${CMAKE_CURRENT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${include_path})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${include_path}/${folder} SYMBOLIC)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${folder} STATIC ${sources})
  target_include_directories(${folder} PUBLIC ${include_path})
  target_link_libraries(${folder} PUBLIC cumemlab_warnings ${ARGN})
endfunction()

# For code that would take longer to optimize than it ever runs.
function(compile_quickly)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Og>)
  endforeach()
endfunction()
