# CPack reads this as it packs, to settle what may have changed since CMake ran.

# The libraries do not bring mpirun along, so the .deb also needs the package that has it.
function(depend_on_launcher)
  get_filename_component(launcher "${CPACK_MTSCHED_MPIEXEC}" REALPATH)
  execute_process(COMMAND dpkg-query --search ${launcher} OUTPUT_VARIABLE owner ERROR_QUIET)
  if(NOT owner MATCHES "^([a-z0-9.+-]+):")
    message(FATAL_ERROR "A .deb needs a build against an MPI from Debian packages, but none "
                        "holds \"${launcher}\". Use cmake --install instead.")
  endif()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

function(quote_for_regex result text)
  string(REGEX REPLACE "[][.+*?^$()|\\\\]" "\\\\\\0" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Leaves out what .gitignore does, and build folders and run directories of any name.
function(ignore_all_but_sources)
  set(root ${CPACK_MTSCHED_SOURCE})
  set(patterns "\\.git(/|$)" "(build[^/]*|out|benchmarks/results)/"
               "(.*/)?([^/]*\\.run|__pycache__|\\.[a-z]+_cache|_CPack_Packages)/"
               "mtsched[-_][^/]*\\.(deb|tar\\.gz)$")
  file(GLOB_RECURSE marks RELATIVE ${root} ${root}/CMakeCache.txt ${root}/journal)
  list(FILTER marks EXCLUDE REGEX "^tests/e2e/fixtures/")
  foreach(mark IN LISTS marks)
    get_filename_component(folder "${mark}" DIRECTORY)
    if(NOT folder)
      message(FATAL_ERROR "${root} itself holds a build or a run (${mark}), which cannot be told "
                          "from the sources. Pack a clean copy, and build with -B build.")
    endif()
    quote_for_regex(folder "${folder}")
    list(APPEND patterns "${folder}/")
  endforeach()
  quote_for_regex(root "${root}")
  foreach(pattern IN LISTS patterns)
    list(APPEND ignored "^${root}/${pattern}")
  endforeach()
  set(CPACK_IGNORE_FILES ${ignored} PARENT_SCOPE)
endfunction()

if(CPACK_INSTALLED_DIRECTORIES)
  ignore_all_but_sources()
elseif(CPACK_GENERATOR STREQUAL "DEB")
  depend_on_launcher()
endif()
