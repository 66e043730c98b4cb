cmake_minimum_required(VERSION 3.18)
project(mtsched VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A meta-scheduler that runs as one MPI job")

option(MTSCHED_WERROR "Treat compiler warnings as errors" OFF)
option(MTSCHED_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(MTSCHED_PMIX "Use PMIx, if found, to run Open MPI programs as tasks" ON)
option(MTSCHED_TESTS "Build the tests" OFF)
set(MTSCHED_CJSON_SOURCE "" CACHE PATH "A cJSON source folder to compile in")
set(MTSCHED_DATA "${PROJECT_SOURCE_DIR}/../shared/data" CACHE PATH
    "Public workloads for the tests, which are skipped without them")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wvla)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
  # These versions raise it falsely for a designated initializer that holds a compound literal.
  add_compile_options(-Wno-missing-field-initializers)
endif()
if(MTSCHED_WERROR)
  add_compile_options(-Werror)
endif()
if(MTSCHED_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

function(sources_in result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c")
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# Everything that does not need MPI.
sources_in(core_sources base os model formats site sched neural policies journal rundir resume api report sim learn)
add_library(mtsched_core STATIC ${core_sources})
file(GLOB page_parts CONFIGURE_DEPENDS src/report/page/*)
foreach(part IN LISTS page_parts)
  get_filename_component(name ${part} NAME)
  string(MAKE_C_IDENTIFIER mt_page_${name} name)
  embed_file(mtsched_core ${name} ${part})
endforeach()
# The learned policy's inner loops. These flags let them vectorise, and change no result.
set_source_files_properties(src/neural/matrix.c src/neural/adam.c src/policies/episode_lookahead.c
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math;-fno-math-errno;-ffp-contract=off")
embed_file(mtsched_core mt_built_in_model ${PROJECT_SOURCE_DIR}/src/policies/learned.model)
target_include_directories(mtsched_core PUBLIC src)
target_link_libraries(mtsched_core PUBLIC mtsched_cjson mtsched_expat mtsched_hwloc mtsched_iconv
                                          Threads::Threads m)

sources_in(program_sources comm exec pmi agents rank0 launch cli)
add_executable(mtsched ${program_sources})
target_include_directories(mtsched PRIVATE include)
target_compile_definitions(mtsched PRIVATE MT_VERSION="${PROJECT_VERSION}"
                                           MT_MPIEXEC="${MPIEXEC_EXECUTABLE}")
target_link_libraries(mtsched PRIVATE mtsched_core MPI::MPI_C mtsched_hwloc mtsched_pmix
                                      ${CMAKE_DL_LIBS})

add_subdirectory(jobs)
if(MTSCHED_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
else()
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()

include(cmake/schema.cmake)
include(cmake/install.cmake)
include(cmake/packages.cmake)
