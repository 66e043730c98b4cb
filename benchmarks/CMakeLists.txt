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

add_custom_target(benchmark_programs)
add_dependencies(benchmark_programs mtsched spawn_loop empty_mpi empty_call scheduler_alone planners)
