# The library behind multi-node.json.
add_library(pi MODULE pi.c)
target_include_directories(pi PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(pi PRIVATE MPI::MPI_C)
