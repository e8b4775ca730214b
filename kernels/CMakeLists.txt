# One backend library for each architecture. docs/extending.md says how to add one.
set(THOR_SM_ARCHS "89;90;120" CACHE STRING "The GPU architectures to build backends for: folders kernels/smNN")
if(NOT THOR_KERNEL_CACHE)
  set(THOR_KERNEL_CACHE "$ENV{THOR_KERNEL_CACHE}" CACHE PATH "Where builds share compiled GPU kernels")
endif()
if(NOT THOR_KERNEL_CACHE)
  set(THOR_KERNEL_CACHE "${CMAKE_CURRENT_BINARY_DIR}/cache")
endif()

file(GLOB generator CONFIGURE_DEPENDS generator/*.py)
file(GLOB shared_sources CONFIGURE_DEPENDS common/* generic/*)
set(generate "${CMAKE_COMMAND}" -E chdir "${CMAKE_CURRENT_SOURCE_DIR}" "${Python_EXECUTABLE}" -B -m generator)

# libThor carries the templates, for GPUs with no backend and for fused variants.
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp")
add_custom_command(OUTPUT "${embedded}" COMMAND ${generate} host "${embedded}" ${THOR_SM_ARCHS}
                   DEPENDS ${generator} ${shared_sources} COMMENT "Embedding the GPU templates" VERBATIM)
add_library(thor_templates OBJECT "${embedded}")
set_target_properties(thor_templates PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(thor_templates PRIVATE ../src)
target_link_libraries(Thor PRIVATE thor_templates)

foreach(sm IN LISTS THOR_SM_ARCHS)
  if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/sm${sm}/table.h")
    message(FATAL_ERROR "THOR_SM_ARCHS names ${sm}, but there is no kernels/sm${sm}/table.h. "
                        "Copy kernels/generic to kernels/sm${sm}, or leave ${sm} out: that GPU works without a backend.")
  endif()
  file(GLOB own_sources CONFIGURE_DEPENDS sm${sm}/*)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/sm${sm}")
  add_custom_command(OUTPUT "${folder}/contents.inc" "${folder}/images.bin"
                     COMMAND ${generate} backend "${folder}" ${sm} "${THOR_KERNEL_CACHE}"
                     DEPENDS ${generator} ${shared_sources} ${own_sources}
                     COMMENT "Compiling the GPU kernels for sm_${sm}" VERBATIM)
  add_library(thor_sm${sm} MODULE backend.cpp "${folder}/contents.inc")
  set_target_properties(thor_sm${sm} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_include_directories(thor_sm${sm} PRIVATE "${folder}" sm${sm} generic)
  target_compile_definitions(thor_sm${sm} PRIVATE THOR_SM=${sm} THOR_VERSION="${THOR_VERSION}")
  target_compile_options(thor_sm${sm} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  install(TARGETS thor_sm${sm} LIBRARY DESTINATION thor/_kernels/sm${sm})
  add_dependencies(_thor thor_sm${sm})
endforeach()
