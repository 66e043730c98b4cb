# With MTSCHED_FUZZ the targets are libFuzzer programs (see scripts/fuzz.sh). Without it they are
# tests that replay the seeds.
option(MTSCHED_FUZZ "Link the fuzz targets with libFuzzer; needs Clang" OFF)

add_library(fuzz_session OBJECT session.c)
target_link_libraries(fuzz_session PUBLIC mtsched_core)
target_link_options(fuzz_session INTERFACE LINKER:--wrap=mt_read_text_file)
if(MTSCHED_FUZZ)
  target_compile_options(mtsched_core PUBLIC -fsanitize=fuzzer-no-link)
  target_link_options(mtsched_core PUBLIC -fsanitize=fuzzer-no-link)
endif()

set(imported_formats commands dag dax wfformat gpu_trace swf)
foreach(input IN ITEMS chain joining job_file json_lines settings table ledger output cluster pmi requests sbatch
                       ${imported_formats})
  file(GLOB ${input}_seeds CONFIGURE_DEPENDS seeds/${input}/*)
endforeach()
set(model_seeds ${PROJECT_SOURCE_DIR}/src/policies/learned.model)
set(journal_seeds first second)
list(TRANSFORM journal_seeds PREPEND ${CMAKE_CURRENT_BINARY_DIR}/seeds/journal/)
add_executable(write_journal_seeds write_journal_seeds.c)
target_link_libraries(write_journal_seeds PRIVATE fuzz_session)
add_custom_command(OUTPUT ${journal_seeds} DEPENDS write_journal_seeds
                   COMMAND ${CMAKE_COMMAND} -E make_directory seeds/journal
                   COMMAND write_journal_seeds ${journal_seeds})
add_custom_target(fuzz_targets ALL DEPENDS ${journal_seeds})
file(GLOB stored_journals ${PROJECT_SOURCE_DIR}/tests/e2e/fixtures/*/*run/journal)
list(APPEND journal_seeds ${stored_journals})

foreach(input IN ITEMS chain joining job_file json_lines settings table ledger output journal model cluster pmi requests sbatch
                       ${imported_formats})
  if(input IN_LIST imported_formats)
    string(TOUPPER MT_FORMAT_${input} format)
    add_executable(fuzz_${input} fuzz_imported.c)
    target_compile_definitions(fuzz_${input} PRIVATE FUZZ_FORMAT=${format})
  else()
    add_executable(fuzz_${input} fuzz_${input}.c)
  endif()
  target_link_libraries(fuzz_${input} PRIVATE fuzz_session)
  add_dependencies(fuzz_targets fuzz_${input})
  if(MTSCHED_FUZZ)
    target_link_options(fuzz_${input} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${input} PRIVATE replay.c)
  endif()
  add_test(NAME fuzz.${input} COMMAND fuzz_${input} ${${input}_seeds})
  set_tests_properties(fuzz.${input} PROPERTIES LABELS unit TIMEOUT 120)
endforeach()

# The PMI server is part of the program, but needs no MPI.
foreach(file IN ITEMS pmi_server pmi_state pmi_request pmi1 pmi2)
  target_sources(fuzz_pmi PRIVATE ${PROJECT_SOURCE_DIR}/src/pmi/${file}.c)
endforeach()

# Likewise the service for calls.
target_sources(fuzz_requests PRIVATE callers.c ${PROJECT_SOURCE_DIR}/src/rank0/callers.c
                                     ${PROJECT_SOURCE_DIR}/src/rank0/call_table.c)
