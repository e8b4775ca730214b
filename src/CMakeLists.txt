file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(Thor SHARED ${sources})
target_include_directories(Thor PUBLIC .)
# The interpreter and constant folding must round each operation, as the kernels do.
target_compile_options(Thor PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                                    -fno-semantic-interposition -fvisibility-inlines-hidden)
target_link_options(Thor PRIVATE LINKER:-Bsymbolic-functions)
target_link_libraries(Thor PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(runtime/version.cpp PROPERTIES COMPILE_DEFINITIONS THOR_VERSION="${THOR_VERSION}"
                                                           SKIP_PRECOMPILE_HEADERS ON)
thor_precompile_headers(Thor)
install(TARGETS Thor LIBRARY DESTINATION thor)
