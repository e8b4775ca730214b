# Writes `thor/_build.py`, which says what was built. It is made when installing, so a new commit recompiles nothing.

function(thor_write_build_record root profile output)
  # A source archive has no commit, even if it was unpacked inside some repository.
  set(commit None)
  if(EXISTS "${root}/.git")
    execute_process(COMMAND git -C "${root}" describe --always --dirty --abbrev=40 --exclude=*
                    OUTPUT_VARIABLE description OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(description)
      set(commit "\"${description}\"")
    endif()
  endif()

  file(GLOB_RECURSE sources RELATIVE "${root}" "${root}/src/*" "${root}/kernels/*" "${root}/cmake/*"
       "${root}/bindings/python/native/*" "${root}/bindings/python/src/*.py")
  list(FILTER sources EXCLUDE REGEX "/\\.|/__pycache__/|/_build\\.py$")
  set(listing "")
  foreach(source IN LISTS sources ITEMS CMakeLists.txt bindings/python/CMakeLists.txt pyproject.toml)
    file(SHA256 "${root}/${source}" digest)
    string(APPEND listing "${digest}  ${source}\n")
  endforeach()
  string(SHA256 source_hash "${listing}")

  file(WRITE "${output}" "commit = ${commit}\nsource_hash = \"${source_hash}\"\nprofile = \"${profile}\"\n")
endfunction()

if(NOT CMAKE_SCRIPT_MODE_FILE)
  install(CODE "include([[${CMAKE_CURRENT_LIST_FILE}]])
                thor_write_build_record([[${PROJECT_SOURCE_DIR}]] [[$<CONFIG>]] [[${PROJECT_BINARY_DIR}/_build.py]])")
  install(FILES "${PROJECT_BINARY_DIR}/_build.py" DESTINATION thor)
endif()
