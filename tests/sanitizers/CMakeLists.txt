# Turns this build into the instrumented one that `run` makes. It is built to be run once, so it is not optimised.

function(thor_instrument target)
  target_compile_options(${target} PRIVATE -O0 -g1 -pipe -w --param=ggc-min-heapsize=524288 ${ARGN})
  target_link_options(${target} PRIVATE ${ARGN})
  target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)

  set(batches "${Python_EXECUTABLE};${CMAKE_CURRENT_SOURCE_DIR}/batches.py")
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                                             CXX_COMPILER_LAUNCHER "${batches};compile")
  get_target_property(sources ${target} SOURCES)
  get_target_property(folder ${target} SOURCE_DIR)
  execute_process(COMMAND ${batches} group ${sources} WORKING_DIRECTORY "${folder}" OUTPUT_VARIABLE lines
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" lines "${lines}")
  foreach(line IN LISTS lines)
    string(REPLACE "|" ";" members "${line}")
    string(MD5 name "${line}")
    set_source_files_properties(${members} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

# The checks that are left out add code to every use of a pointer, or to every frame or string. The rest, with the
# standard library's assertions, see most of what they would.
set(address -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
    -fno-sanitize=alignment,nonnull-attribute,null,object-size,pointer-overflow,vptr
    --param=asan-instrumentation-with-call-threshold=0 --param=asan-use-after-return=0 --param=asan-globals=0)

set(tests "${PROJECT_SOURCE_DIR}/tests/cpp")
target_sources(thor_tests PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/planted_faults_test.cpp")
foreach(target Thor _thor thor_tests)
  thor_instrument(${target} ${address})
endforeach()

# ThreadSanitizer cannot share a program with AddressSanitizer, so what threads share is compiled again.
set(src "${PROJECT_SOURCE_DIR}/src")
file(GLOB shared CONFIGURE_DEPENDS "${src}/runtime/*.cpp" "${src}/support/*.cpp")
add_executable(thor_races ${shared} "${src}/cpu/thread_pool.cpp" "${src}/ir/shape.cpp" "${tests}/harness.cpp"
                          races_test.cpp)
target_include_directories(thor_races PRIVATE "${src}" "${tests}")
set_source_files_properties("${src}/runtime/version.cpp" PROPERTIES COMPILE_DEFINITIONS THOR_VERSION="races")
# The functions that need the rest of the library are never called here, so the linker drops them.
target_compile_options(thor_races PRIVATE -ffunction-sections)
target_link_options(thor_races PRIVATE LINKER:--gc-sections)
target_link_libraries(thor_races PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
thor_instrument(thor_races -fsanitize=thread)
