file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(thor_tests harness.cpp ${tests})
target_include_directories(thor_tests PRIVATE .)
# Tests take longer to compile than to run.
target_compile_options(thor_tests PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
target_link_libraries(thor_tests PRIVATE Thor Threads::Threads)
thor_precompile_headers(thor_tests)
add_test(NAME thor_tests COMMAND thor_tests)

# In the product, Python finds this library.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import llvmlite; print(llvmlite.__path__[0])"
                OUTPUT_VARIABLE llvmlite_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
target_compile_definitions(thor_tests PRIVATE THOR_LLVMLITE="${llvmlite_folder}/binding/libllvmlite.so")
