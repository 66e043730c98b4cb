add_subdirectory(unit)
add_subdirectory(faults)
add_subdirectory(fuzz)
add_subdirectory(e2e)

# The program as a machine without PMIx builds it. Only one file differs.
add_executable(mtsched-without-pmix ${PROJECT_SOURCE_DIR}/src/pmi/pmix_server.c)
target_link_libraries(mtsched-without-pmix PRIVATE
                      "$<FILTER:$<TARGET_OBJECTS:mtsched>,EXCLUDE,/pmix_server.c>"
                      mtsched_core MPI::MPI_C mtsched_hwloc ${CMAKE_DL_LIBS})
add_dependencies(mtsched-without-pmix mtsched)
set_property(TARGET mtsched-without-pmix PROPERTY LINK_DEPENDS $<TARGET_FILE:mtsched>)
