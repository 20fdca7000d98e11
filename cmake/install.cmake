# The same layout as the build folder, so the tree works wherever it is moved.
install(TARGETS cumemlab DESTINATION bin)
install(DIRECTORY expected results DESTINATION share/cumemlab)
install(DIRECTORY plots/cumemlab_plots DESTINATION share/cumemlab/plots PATTERN __pycache__ EXCLUDE)
install(DIRECTORY explain/python/cumemlab DESTINATION share/cumemlab/python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY cluster DESTINATION share/cumemlab USE_SOURCE_PERMISSIONS)
install(FILES explain/include/cumemlab.h DESTINATION include)
install(FILES README.md DESTINATION share/doc/cumemlab)
install(DIRECTORY docs DESTINATION share/doc/cumemlab)
set_target_properties(cumemlab PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/cumemlab")

set(bundled fmt::fmt)
if(CUMEMLAB_BUILD_EXPERIMENTS)
  install(TARGETS gpu_info DESTINATION libexec/cumemlab)
  install(TARGETS ${CUMEMLAB_EXPERIMENT_NAMES} DESTINATION libexec/cumemlab/experiments)
  install(DIRECTORY ${CUMEMLAB_SHARE}/sources DESTINATION share/cumemlab)
  # cuBLAS is not copied. LD_LIBRARY_PATH comes before the toolkit that built the tree.
  set_target_properties(gpu_info ${CUMEMLAB_EXPERIMENT_NAMES} PROPERTIES
    INSTALL_RPATH "$ORIGIN/../../../lib/cumemlab;${CUMEMLAB_CUBLAS_FOLDER}")
  find_package(benchmark REQUIRED)
  list(APPEND bundled benchmark::benchmark)
endif()
if(TARGET cumemlab_explain)
  install(TARGETS cumemlab_explain DESTINATION libexec/cumemlab)
endif()

# Compute nodes seldom have these.
foreach(library IN LISTS bundled)
  get_target_property(type ${library} TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    install(IMPORTED_RUNTIME_ARTIFACTS ${library} LIBRARY DESTINATION lib/cumemlab)
  endif()
endforeach()

# The licences of what is copied or compiled in, from where Debian and Ubuntu keep them.
foreach(library benchmark:libbenchmark-dev CLI11:libcli11-dev fmt:libfmt-dev nlohmann_json:nlohmann-json3-dev
  pugixml:libpugixml-dev)
  string(REPLACE ":" ";" library ${library})
  list(POP_FRONT library name package)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(REAL_PATH /usr/share/doc/${package}/copyright licence)
    install(FILES ${licence} DESTINATION share/doc/cumemlab/licences RENAME ${name})
  endif()
endforeach()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME cumemlab-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
