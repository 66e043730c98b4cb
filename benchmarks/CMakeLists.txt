# The programs that run.py measures beside mtsched.
add_executable(spawn_loop programs/spawn_loop.c)

add_executable(empty_mpi programs/empty_mpi.c)
target_link_libraries(empty_mpi PRIVATE MPI::MPI_C)

add_library(empty_call MODULE programs/empty_call.c)
target_include_directories(empty_call PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(empty_call PRIVATE MPI::MPI_C)

add_executable(scheduler_alone programs/scheduler_alone.c)
target_link_libraries(scheduler_alone PRIVATE mtsched_core)

add_executable(planners programs/planners.c)
target_link_libraries(planners PRIVATE mtsched_core)

# These two have the program's own objects, but for its main function.
foreach(name IN ITEMS simulated_hosts message_cost)
  add_executable(${name} programs/${name}.c)
  target_link_libraries(${name} PRIVATE "$<FILTER:$<TARGET_OBJECTS:mtsched>,EXCLUDE,/src/(cli|launch)/>"
                        mtsched_core MPI::MPI_C mtsched_pmix ${CMAKE_DL_LIBS})
  add_dependencies(${name} mtsched)
  set_property(TARGET ${name} PROPERTY LINK_DEPENDS $<TARGET_FILE:mtsched>)
endforeach()
target_link_options(simulated_hosts PRIVATE LINKER:--wrap=clock_gettime)

# It is preloaded into programs that have no sanitizer, too.
add_library(slow_open MODULE programs/slow_open.c)
target_link_libraries(slow_open PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(slow_open PRIVATE -fno-sanitize=all)
target_link_options(slow_open PRIVATE -fno-sanitize=all)

add_executable(grow programs/grow.c)

add_custom_target(benchmark_programs)
add_dependencies(benchmark_programs mtsched spawn_loop empty_mpi empty_call scheduler_alone planners
                 simulated_hosts message_cost slow_open grow)
