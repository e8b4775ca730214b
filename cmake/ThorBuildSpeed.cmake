# Two ways to make a build cheaper. Neither changes what is built.

# Parsing the standard library is over a third of the work of a build from nothing, so pyproject.toml turns this on.
option(THOR_PRECOMPILE_HEADERS "Parse the standard library once for each target" OFF)

function(thor_precompile_headers target)
  if(THOR_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} PRIVATE "${PROJECT_SOURCE_DIR}/cmake/standard_library.h")
  endif()
endfunction()

# With this, a build for another Python, or of another copy of the sources, compiles only what differs.
set(THOR_BUILD_CACHE "$ENV{THOR_BUILD_CACHE}" CACHE PATH "A folder of compiled objects and kernels that builds share")

if(THOR_BUILD_CACHE)
  set(THOR_KERNEL_CACHE "${THOR_BUILD_CACHE}/kernels")
  find_program(THOR_CCACHE ccache)
  if(THOR_CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_DIR=${THOR_BUILD_CACHE}/objects" "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
        CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_ctime,include_file_mtime "${THOR_CCACHE}")
  endif()
endif()
