# Finds what mtsched needs and offers each as a target. All of it can live under a user's own
# prefix: name that in CMAKE_PREFIX_PATH.

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(PkgConfig QUIET)

# Looks beside MPI first: a process must not hold two different copies of hwloc or PMIx.
function(find_beside_mpi name header)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(pc_${name} QUIET ${name})
  endif()
  list(TRANSFORM MPI_C_LIBRARIES REPLACE "/[^/]*$" "" OUTPUT_VARIABLE mpi_library_folders)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${MPI_C_INCLUDE_DIRS} ${pc_${name}_INCLUDE_DIRS})
  find_library(${name}_LIBRARY ${name} HINTS ${mpi_library_folders} ${pc_${name}_LIBRARY_DIRS})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    target_include_directories(mtsched_${name} SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
    target_link_libraries(mtsched_${name} INTERFACE ${${name}_LIBRARY})
    set(${name}_FOUND TRUE PARENT_SCOPE)
  endif()
endfunction()

add_library(mtsched_hwloc INTERFACE)
find_beside_mpi(hwloc hwloc.h)
if(NOT hwloc_FOUND)
  message(FATAL_ERROR "hwloc 2 was not found. Install it (Debian: libhwloc-dev), load its module, "
                      "or name its prefix in CMAKE_PREFIX_PATH.")
endif()

# glibc has iconv. But conda and Spack put GNU libiconv's header beside MPI's, where it hides
# glibc's and needs its own library.
add_library(mtsched_iconv INTERFACE)
find_beside_mpi(iconv iconv.h)

add_library(mtsched_pmix INTERFACE)
if(MTSCHED_PMIX)
  find_beside_mpi(pmix pmix_server.h)
endif()
if(pmix_FOUND)
  target_compile_definitions(mtsched_pmix INTERFACE MT_HAVE_PMIX)
else()
  message(STATUS "Building without PMIx (Debian: libpmix-dev): "
                 "Open MPI programs can then run as tasks only through \"launch\": \"root\".")
endif()

if(NOT MTSCHED_CJSON_SOURCE)
  find_path(cjson_INCLUDE_DIR cJSON.h PATH_SUFFIXES cjson)
  find_library(cjson_LIBRARY cjson)
endif()
if(NOT MTSCHED_CJSON_SOURCE AND cjson_INCLUDE_DIR AND cjson_LIBRARY)
  add_library(mtsched_cjson INTERFACE)
  target_include_directories(mtsched_cjson SYSTEM INTERFACE ${cjson_INCLUDE_DIR})
  target_link_libraries(mtsched_cjson INTERFACE ${cjson_LIBRARY})
else()
  set(cjson_SOURCE_DIR ${MTSCHED_CJSON_SOURCE})
  if(NOT cjson_SOURCE_DIR)
    message(STATUS "cJSON is not installed, so fetching it. Offline, set MTSCHED_CJSON_SOURCE.")
    include(FetchContent)
    FetchContent_Declare(cjson GIT_REPOSITORY https://github.com/DaveGamble/cJSON.git
                         GIT_TAG v1.7.18 GIT_SHALLOW TRUE SOURCE_SUBDIR only-the-sources)
    FetchContent_MakeAvailable(cjson)
  endif()
  if(NOT EXISTS ${cjson_SOURCE_DIR}/cJSON.c)
    message(FATAL_ERROR "MTSCHED_CJSON_SOURCE must be the folder that holds cJSON.c and cJSON.h, "
                        "which ${cjson_SOURCE_DIR} does not.")
  endif()
  add_library(mtsched_cjson STATIC ${cjson_SOURCE_DIR}/cJSON.c)
  target_include_directories(mtsched_cjson SYSTEM PUBLIC ${cjson_SOURCE_DIR})
endif()

add_library(mtsched_expat INTERFACE)
find_package(EXPAT QUIET)
if(EXPAT_FOUND)
  target_link_libraries(mtsched_expat INTERFACE EXPAT::EXPAT)
  target_compile_definitions(mtsched_expat INTERFACE MT_HAVE_EXPAT)
else()
  message(STATUS "Building without expat (Debian: libexpat1-dev): DAX files cannot be read.")
endif()
