# A toolchain for programs that run on glibc 2.28: conda-forge's GCC, sysroot and libraries, as `./quickstart wheel`
# leaves them in CUMEMLAB_WHEEL_TOOLS.
set(tools $ENV{CUMEMLAB_WHEEL_TOOLS})
set(CMAKE_CXX_COMPILER ${tools}/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
list(PREPEND CMAKE_PREFIX_PATH ${tools})

# Such a system's libstdc++ is too old. Ours is hidden, since other libraries in the process load the system's.
# What NVIDIA's libraries need is no concern of the link.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,ALL,--gc-sections,--allow-shlib-undefined")
# A shared fmt would hand the locales of one libstdc++ to the other.
set(CUMEMLAB_FMT fmt::fmt-header-only CACHE STRING "")

# libstemmer, which is plain C and not on conda-forge, and at times NCCL come from this system. Their headers
# are taken alone, as the rest of that folder describes this system's glibc.
set(CMAKE_LIBRARY_ARCHITECTURE ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu)
set(CMAKE_IGNORE_PATH /usr/include)
set(CMAKE_SYSTEM_INCLUDE_PATH ${CMAKE_BINARY_DIR}/system_headers)
foreach(header libstemmer.h nccl.h)
  if(EXISTS /usr/include/${header})
    file(COPY /usr/include/${header} DESTINATION ${CMAKE_SYSTEM_INCLUDE_PATH} FOLLOW_SYMLINK_CHAIN)
  endif()
endforeach()
