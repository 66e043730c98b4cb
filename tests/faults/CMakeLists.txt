# The program's own objects, without those for which the simulation has a stand-in.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(fault_simulation ${sources})
target_link_libraries(fault_simulation PRIVATE
  "$<FILTER:$<TARGET_OBJECTS:mtsched>,EXCLUDE,/src/(cli|launch)/|/(keeper_client|calls|team|door|search).c.o$>"
  mtsched_core MPI::MPI_C mtsched_pmix ${CMAKE_DL_LIBS})
target_link_options(fault_simulation PRIVATE
  LINKER:--wrap=mt_sched_create,--wrap=mt_sched_round,--wrap=mt_sched_verdict,--wrap=mt_sched_adopt,--wrap=fdatasync)
add_dependencies(fault_simulation mtsched)
set_property(TARGET fault_simulation PROPERTY LINK_DEPENDS $<TARGET_FILE:mtsched>)
add_test(NAME faults COMMAND fault_simulation)
set_tests_properties(faults PROPERTIES LABELS unit TIMEOUT 300)
