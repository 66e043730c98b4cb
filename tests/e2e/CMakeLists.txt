# Each test_*.py is one CTest entry. Those in a subfolder run inside the bed of that name, from
# tests/beds. Each programs/lib*.c is a library for "call" tasks, and each other programs/*.c an
# MPI program.

find_program(MTSCHED_PYTHON python3 HINTS /usr/bin REQUIRED DOC "A Python 3 that has pytest")

file(GLOB program_files CONFIGURE_DEPENDS programs/*.c)
foreach(file IN LISTS program_files)
  get_filename_component(name ${file} NAME_WE)
  if(name MATCHES "^lib")
    add_library(e2e_${name} MODULE ${file})
  else()
    add_executable(e2e_${name} ${file})
  endif()
  set_target_properties(e2e_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX "")
  target_include_directories(e2e_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(e2e_${name} PRIVATE MPI::MPI_C)
endforeach()
# Clients that speak to a task's servers without MPI.
add_subdirectory(clients)
# These are preloaded into programs that have no sanitizer, too.
foreach(library IN ITEMS e2e_libbaddisk e2e_libnfs e2e_libonethread)
  target_compile_options(${library} PRIVATE -fno-sanitize=all)
  target_link_options(${library} PRIVATE -fno-sanitize=all)
endforeach()

set(environment
    E2E_BUILD=${PROJECT_BINARY_DIR} E2E_MPIEXEC=${MPIEXEC_EXECUTABLE} E2E_DATA=${MTSCHED_DATA}
    PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)

file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py */test_*.py)
foreach(file IN LISTS test_files)
  get_filename_component(bed ${file} DIRECTORY)
  string(REGEX REPLACE "test_(.*)\\.py$" "\\1" name e2e/${file})
  set(command ${MTSCHED_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  if(bed)
    list(PREPEND command ${PROJECT_SOURCE_DIR}/tests/beds/${bed}.sh)
  endif()
  add_test(NAME ${name} COMMAND ${command})
  set_tests_properties(${name} PROPERTIES LABELS "e2e;${bed}" TIMEOUT 300 SKIP_RETURN_CODE 77
                                          ENVIRONMENT "${environment}")
endforeach()
# These run once more, with each rank a client of the NFS that programs/libnfs.c makes.
foreach(name IN ITEMS found_work resume steer output shared_files)
  add_test(NAME e2e/${name}_on_nfs
           COMMAND ${MTSCHED_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(e2e/${name}_on_nfs PROPERTIES LABELS e2e TIMEOUT 300
                                                     ENVIRONMENT "${environment};E2E_ON_NFS=1")
endforeach()
# It compiles the program twice, and starts Python for each of 200 jobs.
set_tests_properties(e2e/slurm/workflow_tools_on_hosts PROPERTIES TIMEOUT 1200 PROCESSORS 2)
# It compiles the program once more, on two cores.
set_tests_properties(e2e/install PROPERTIES TIMEOUT 600 PROCESSORS 2)
