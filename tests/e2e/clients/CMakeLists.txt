# Each is built only where its library is found, and its tests are skipped elsewhere.
if(pmix_FOUND)
  add_executable(pmix_client pmix_client.c)
  target_link_libraries(pmix_client PRIVATE mtsched_pmix)
  set_target_properties(pmix_client PROPERTIES ENABLE_EXPORTS ON)
endif()
