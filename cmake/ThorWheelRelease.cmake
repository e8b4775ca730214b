# Turns the raw wheels in bindings/python/dist into a release. It needs no configured build; see docs/releasing.md.
#
#   cmake -DTHOR_RELEASE_ACTION=repair|verify|publish -P cmake/ThorWheelRelease.cmake
#
# This file is the order of the steps. Whatever reads a wheel or an index is Python, in wheel_release/.
cmake_minimum_required(VERSION 3.25)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
set(dist "${root}/bindings/python/dist")
set(wheelhouse "${root}/bindings/python/wheelhouse")

# A setting is a -D option, or else an environment variable.
foreach(setting THOR_PUBLISH_CONFIRM THOR_TWINE_REPOSITORY THOR_RELEASE_PYTHON_EXECUTABLE)
  if(NOT DEFINED ${setting})
    set(${setting} "$ENV{${setting}}")
  endif()
endforeach()

# Sets `python`.
function(choose_python)
  if(THOR_RELEASE_PYTHON_EXECUTABLE)
    set(names "${THOR_RELEASE_PYTHON_EXECUTABLE}")
  elseif(EXISTS /opt/python/cp312-cp312/bin/python)
    set(names /opt/python/cp312-cp312/bin/python)
  else()
    set(names python3 python)
  endif()
  find_program(found NAMES ${names} NAMES_PER_DIR NO_DEFAULT_PATH PATHS ENV PATH NO_CACHE)
  if(NOT found)
    list(JOIN names " or " names)
    message(FATAL_ERROR "Found no ${names}. Name a Python with -DTHOR_RELEASE_PYTHON_EXECUTABLE=.")
  endif()
  cmake_path(ABSOLUTE_PATH found)
  set(python "${found}" PARENT_SCOPE)
endfunction()

# python_module(WHAT [OUTPUT_VARIABLE name] MODULE ARGUMENT...) stops the script if the module fails.
function(python_module what)
  cmake_parse_arguments(PARSE_ARGV 1 call "" OUTPUT_VARIABLE "")
  if(call_OUTPUT_VARIABLE)
    set(capture OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  execute_process(COMMAND "${python}" -B -m ${call_UNPARSED_ARGUMENTS} WORKING_DIRECTORY "${root}/cmake"
                  RESULT_VARIABLE status ${capture})
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${what} failed.")
  endif()
  if(call_OUTPUT_VARIABLE)
    string(REPLACE "\n" ";" lines "${output}")
    set(${call_OUTPUT_VARIABLE} "${lines}" PARENT_SCOPE)
  endif()
endfunction()

function(repair)
  file(REMOVE_RECURSE "${wheelhouse}")
  file(GLOB wheels "${dist}/*.whl")
  if(NOT wheels)
    message(FATAL_ERROR "${dist} has no wheels. Run `make wheels`, or `python -m build --wheel` in bindings/python.")
  endif()
  foreach(wheel IN LISTS wheels)
    cmake_path(GET wheel FILENAME name)
    python_module("Reading ${name}" OUTPUT_VARIABLE options wheel_release repair-options "${wheel}")
    # The date comes from the raw wheel, so the same dist/ always gives the same bytes.
    list(POP_FRONT options date)
    set(ENV{SOURCE_DATE_EPOCH} "${date}")
    python_module("Repairing ${name}" auditwheel repair ${options} --wheel-dir "${wheelhouse}" "${wheel}")
  endforeach()
endfunction()

function(verify)
  python_module("Verification" wheel_release verify "${wheelhouse}")
  file(GLOB wheels "${wheelhouse}/*.whl")
  python_module("`twine check`" twine --no-color check --strict ${wheels})
  message(STATUS "Verified ${wheelhouse}")
endfunction()

# Sets `repository` to a name that twine knows. TWINE_REPOSITORY_URL, if it is set, takes the place of that name.
function(choose_repository)
  if(THOR_TWINE_REPOSITORY AND NOT "$ENV{TWINE_REPOSITORY_URL}" STREQUAL "")
    message(FATAL_ERROR "THOR_TWINE_REPOSITORY and TWINE_REPOSITORY_URL are both set. Unset one of them.")
  endif()
  set(choices ${THOR_TWINE_REPOSITORY} $ENV{TWINE_REPOSITORY} pypi)
  list(GET choices 0 first)
  set(repository "${first}" PARENT_SCOPE)
endfunction()

function(upload)
  python_module("Comparing with the index" OUTPUT_VARIABLE names wheel_release pending "${wheelhouse}" "${repository}")
  foreach(name IN LISTS names)
    python_module("Uploading ${name}" twine --no-color upload --non-interactive --disable-progress-bar
                  --repository "${repository}" "${wheelhouse}/${name}")
  endforeach()
  message(STATUS "Published ${wheelhouse}")
endfunction()

if(NOT THOR_RELEASE_ACTION MATCHES "^(repair|verify|publish)$")
  message(FATAL_ERROR "Pass -DTHOR_RELEASE_ACTION=repair, verify or publish, before -P.")
endif()
if(THOR_RELEASE_ACTION STREQUAL "publish")
  if(NOT THOR_PUBLISH_CONFIRM STREQUAL "YES")
    message(FATAL_ERROR "An upload cannot be undone. Set THOR_PUBLISH_CONFIRM=YES to publish.")
  endif()
  choose_repository()
endif()

choose_python()
message(STATUS "Using ${python}")
# auditwheel looks for patchelf on the PATH, and the chosen Python's environment may not be active.
python_module("Finding the release tools" OUTPUT_VARIABLE scripts wheel_release tools)
set(ENV{PATH} "${scripts}:$ENV{PATH}")

if(NOT THOR_RELEASE_ACTION STREQUAL "verify")
  repair()
endif()
verify()
if(THOR_RELEASE_ACTION STREQUAL "publish")
  upload()
endif()
