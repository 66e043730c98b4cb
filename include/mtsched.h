/* What a library needs in order to offer functions to mtsched's "call" tasks. */
#ifndef MTSCHED_H
#define MTSCHED_H

#include <mpi.h>

#ifdef __cplusplus
#define MTSCHED_LINKAGE extern "C" __attribute__((visibility("default")))
#else
#define MTSCHED_LINKAGE __attribute__((visibility("default")))
#endif

/* {"call": ["./library.so", "name", "an argument"]} calls
 *
 *     MTSCHED_CALL(name) { ...; return 0; }
 *
 * once on each of the task's agents, which are exactly the ranks of `comm`. argv[0] is the
 * function's name. Any result but 0, on any agent, fails the task.
 *
 * The function runs on a thread of the agent. It must return rather than exit, must not call
 * MPI_Init or MPI_Finalize, must use no communicator but `comm` and those it derives from it, and
 * must not keep `comm` or `argv` after it returns. */
#define MTSCHED_CALL(name) MTSCHED_LINKAGE int name(MPI_Comm comm, int argc, char **argv)

typedef int mtsched_call_fn(MPI_Comm comm, int argc, char **argv);

#endif
