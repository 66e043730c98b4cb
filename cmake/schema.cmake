# The JSON Schema follows from the table of keys. The target `schema` writes it to share/, and a
# test says when that is due.
set(schema ${PROJECT_SOURCE_DIR}/share/job.schema.json)
set(frame ${PROJECT_SOURCE_DIR}/share/schema/frame.json)
add_executable(write_schema EXCLUDE_FROM_ALL share/schema/write_schema.c)
target_link_libraries(write_schema PRIVATE mtsched_core)
add_custom_target(schema COMMAND write_schema ${frame} > ${schema})
if(MTSCHED_TESTS)
  set_target_properties(write_schema PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME schema.follows_the_keys
           COMMAND sh -c "\"$0\" \"$1\" | diff \"$2\" - || ! echo 'Build the target `schema`.'"
                   $<TARGET_FILE:write_schema> ${frame} ${schema})
endif()
