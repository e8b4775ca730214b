# Only so that editors and clang-tidy know the flags. `run` builds the driver, and needs no CMake.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(thor_emulator OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(thor_emulator PRIVATE src)
