# Each is built only where its library is found, and its tests are skipped elsewhere.
if(pmix_FOUND)
  add_executable(pmix_client pmix_client.c)
  target_link_libraries(pmix_client PRIVATE mtsched_pmix)
  set_target_properties(pmix_client PROPERTIES ENABLE_EXPORTS ON)
endif()

find_path(pmi2_INCLUDE_DIR slurm/pmi2.h)
find_library(pmi2_LIBRARY pmi2)
if(pmi2_INCLUDE_DIR AND pmi2_LIBRARY)
  add_executable(pmi2_client pmi2_client.c)
  target_include_directories(pmi2_client SYSTEM PRIVATE ${pmi2_INCLUDE_DIR})
  target_link_libraries(pmi2_client PRIVATE ${pmi2_LIBRARY})
endif()
