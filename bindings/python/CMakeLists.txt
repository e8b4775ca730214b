# The extension module `thor._thor`.
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import numpy; print(numpy.get_include())"
                OUTPUT_VARIABLE numpy_include OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_thor STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN thor ${sources})
target_include_directories(_thor SYSTEM PRIVATE "${numpy_include}")
target_compile_options(_thor PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(_thor PRIVATE Thor ${CMAKE_DL_LIBS})
set_target_properties(_thor PROPERTIES INSTALL_RPATH "$ORIGIN")
thor_precompile_headers(_thor)
install(TARGETS _thor LIBRARY DESTINATION thor)
