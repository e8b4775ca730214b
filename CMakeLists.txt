cmake_minimum_required(VERSION 3.26)

# The version is written once, in pyproject.toml. The build of the split wheels adds the suffix of a dated version.
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX REPLACE "^version = \"(.*)\"$" "\\1${THOR_VERSION_SUFFIX}" THOR_VERSION "${version_line}")
string(REGEX MATCH "^[0-9]+\\.[0-9]+\\.[0-9]+" release "${THOR_VERSION}")
project(Thor VERSION ${release} LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)

option(THOR_BUILD_TESTS "Build the C++ tests" OFF)
option(THOR_SANITIZE "Instrument the library, the module and the C++ tests: see tests/sanitizers/run" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

include(cmake/ThorBuildSpeed.cmake)
include(cmake/ThorBuildRecord.cmake)

add_subdirectory(src)
add_subdirectory(bindings/python)
add_subdirectory(kernels)
if(THOR_BUILD_TESTS OR THOR_SANITIZE)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(THOR_SANITIZE)
  add_subdirectory(tests/sanitizers)
endif()
