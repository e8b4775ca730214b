# Two ways to make a build cheaper. Neither changes what is built.

# Parsing the standard library is about a quarter of the work of a build from nothing, so pyproject.toml turns this on.
option(THOR_PRECOMPILE_HEADERS "Parse the standard library once for each target" OFF)

function(thor_precompile_headers target)
  if(THOR_PRECOMPILE_HEADERS)
    set(headers <algorithm> <array> <atomic> <bit> <charconv> <cmath> <cstdint> <cstring> <functional> <limits> <map>
        <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <stdexcept> <string> <string_view> <unordered_map>
        <utility> <variant> <vector>)
    target_precompile_headers(${target} PRIVATE ${headers})
    # GCC's precompiled header is large, and its bytes differ every time. ccache hashes this in its place.
    file(CONFIGURE OUTPUT "CMakeFiles/${target}.dir/cmake_pch.hxx.gch.sum" CONTENT "${headers}")
  endif()
endfunction()

# With this, a build for another Python, or of another copy of the sources, compiles only what differs.
set(THOR_BUILD_CACHE "$ENV{THOR_BUILD_CACHE}" CACHE PATH "A folder of compiled objects and kernels that builds share")

if(THOR_BUILD_CACHE)
  set(THOR_KERNEL_CACHE "${THOR_BUILD_CACHE}/kernels")
  find_program(THOR_CCACHE ccache)
  if(THOR_CCACHE)
    # Paths are made relative, a miss costs no extra preprocessing, and the precompiled header is allowed.
    set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_DIR=${THOR_BUILD_CACHE}/objects" "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
        CCACHE_DEPEND=1 CCACHE_PCH_EXTSUM=1 CCACHE_SLOPPINESS=pch_defines,time_macros "${THOR_CCACHE}")
  endif()
endif()
