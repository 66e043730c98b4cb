# What `cmake --install` puts where. No installed file names the prefix, so the tree can be moved.
include(GNUInstallDirs)

# The folders of the libraries that the loader would not find by itself. CMake's own
# INSTALL_RPATH_USE_LINK_PATH leaves out those in LIBRARY_PATH, which is where modules put them.
function(find_private_library_folders result)
  set(libraries ${MPI_C_LIBRARIES} ${hwloc_LIBRARY} ${pmix_LIBRARY} ${cjson_LIBRARY}
                ${EXPAT_LIBRARY})
  # With CC=mpicc, MPI is among the compiler's own libraries.
  if(NOT MPI_C_LIBRARIES)
    foreach(folder IN LISTS CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
      file(GLOB found ${folder}/libmpi*.so)
      list(APPEND libraries ${found})
    endforeach()
  endif()
  list(FILTER libraries INCLUDE REGEX "^/.*\\.so")
  list(TRANSFORM libraries REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
  list(FILTER folders EXCLUDE REGEX "^(/usr)?/lib(64)?$|^(/usr)?/lib/[^/]+-linux-[^/]+(/|$)")
  list(REMOVE_DUPLICATES folders)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

find_private_library_folders(library_folders)
# Otherwise CMake pads the built program's path with an empty entry, which means the current folder.
set_property(TARGET mtsched pi PROPERTY BUILD_WITH_INSTALL_RPATH ON)
set_property(TARGET mtsched pi APPEND PROPERTY INSTALL_RPATH ${library_folders})

set(generated ${PROJECT_BINARY_DIR}/to-install)
set(data ${CMAKE_INSTALL_DATADIR})
set(MTSCHED_PYTHON_DIR lib/python3/dist-packages CACHE STRING
    "Where the Python package is installed, below the prefix")

install(TARGETS mtsched)
# These find mtsched beside themselves, in the build folder too.
foreach(name IN ITEMS mtsched-snakemake-status mtsched-snakemake-cancel)
  configure_file(share/bin/${name} ${name} COPYONLY)
  install(PROGRAMS share/bin/${name} TYPE BIN)
endforeach()
install(FILES include/mtsched.h TYPE INCLUDE)
install(FILES share/job.schema.json DESTINATION ${data}/mtsched)
install(DIRECTORY python/mtsched DESTINATION ${MTSCHED_PYTHON_DIR} PATTERN __pycache__ EXCLUDE)

# The man page and the completion come from the table of options, by a program that the build runs.
function(fill_template template output)
  add_custom_command(OUTPUT ${generated}/${output} DEPENDS fill_template ${template} VERBATIM
                     COMMAND fill_template ${template} ${generated}/${output})
endfunction()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No man page and no completion: a cross build needs CMAKE_CROSSCOMPILING_EMULATOR")
else()
  add_executable(fill_template share/fill_template.c src/cli/options.c)
  target_link_libraries(fill_template PRIVATE mtsched_core)
  configure_file(share/mtsched.1.in ${generated}/mtsched.1.in @ONLY)
  fill_template(${generated}/mtsched.1.in mtsched.1)
  fill_template(${PROJECT_SOURCE_DIR}/share/completion.in.bash completion.bash)
  add_custom_target(man_page_and_completion ALL
                    DEPENDS ${generated}/mtsched.1 ${generated}/completion.bash)
  install(FILES ${generated}/mtsched.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${generated}/completion.bash DESTINATION ${data}/bash-completion/completions
          RENAME mtsched)
endif()

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE pc_mpi_cflags)
list(JOIN pc_mpi_cflags " " pc_mpi_cflags)
list(JOIN MPI_C_LIBRARIES " " pc_mpi_libs)
configure_file(share/mtsched.pc.in ${generated}/mtsched.pc @ONLY)
install(FILES ${generated}/mtsched.pc DESTINATION ${data}/pkgconfig)

# The manual and the examples keep their places relative to each other, so that links hold.
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY jobs TYPE DOC
        PATTERN CMakeLists.txt EXCLUDE PATTERN multi-node.json EXCLUDE
        REGEX "/jobs/(out|[^/]*\\.run)$" EXCLUDE
        REGEX "\\.(sh|sbatch)$" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                            GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# The example of "call" takes its library along, so that a copy of jobs/ runs without a compiler.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS jobs/multi-node.json)
file(READ jobs/multi-node.json example)
string(REPLACE "./build/jobs/" "./jobs/" example "${example}")
file(WRITE ${generated}/multi-node.json "${example}")
install(FILES ${generated}/multi-node.json DESTINATION ${CMAKE_INSTALL_DOCDIR}/jobs)
install(TARGETS pi DESTINATION ${CMAKE_INSTALL_DOCDIR}/jobs)
