/* An ordinary MPI program. Each process prints its rank, the world's size, a sum over the world,
 * how many processes share its host, and the host's name.
 *
 * With the arguments HOW RANK, that process instead goes wrong while the others wait for ever.
 * With the argument "checkpoint", all wait for SIGUSR1 before they finalize. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Noreturn void go_wrong(const char *how, int rank, int culprit) {
    /* The culprit waits until the others have left MPI, where they could fail before it does. */
    int unused;
    MPI_Reduce(&rank, &unused, 1, MPI_INT, MPI_SUM, culprit, MPI_COMM_WORLD);
    while (rank != culprit || strcmp(how, "hang") == 0)
        pause();
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (strcmp(how, "crash") == 0)
        raise(SIGKILL);
    _Exit(strcmp(how, "desert") == 0 ? 0 : 3);
}

int main(int argc, char **argv) {
    int rank, size, sum, neighbours;
    char name[256] = {0};
    MPI_Comm host;
    sigset_t checkpoint;
    sigemptyset(&checkpoint);
    sigaddset(&checkpoint, SIGUSR1);
    if (argc == 2)
        sigprocmask(SIG_BLOCK, &checkpoint, NULL);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 3)
        go_wrong(argv[1], rank, (int)strtol(argv[2], NULL, 10));
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    gethostname(name, sizeof name - 1);
    char line[400];
    snprintf(line, sizeof line, "world %d %d %d %d %s\n", rank, size, sum, neighbours, name);
    fputs(line, stdout);
    fflush(stdout);
    if (argc == 2)
        sigwaitinfo(&checkpoint, NULL);
    MPI_Finalize();
    if (argc == 2)
        puts("finalized");
    return 0;
}
