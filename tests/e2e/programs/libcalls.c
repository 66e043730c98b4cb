/* Functions for the tests of "call" tasks. */
#include <mtsched.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int rank_in(MPI_Comm comm) {
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

/* Each member appends one JSON object to the file argv[1]. `bits` has a bit for the world rank of
 * every member, so it shows that messages pass and among whom. */
MTSCHED_CALL(describe) {
    static int calls;
    int size = 0;
    int own_bit = 1 << rank_in(MPI_COMM_WORLD);
    int bits = 0;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&own_bit, &bits, 1, MPI_INT, MPI_SUM, comm);

    FILE *file = fopen(argv[1], "a");
    if (!file)
        return 1;
    fprintf(file, "{\"rank\": %d, \"size\": %d, \"bits\": %d, \"pid\": %d, \"calls\": %d, ",
            rank_in(comm), size, bits, getpid(), ++calls);
    fprintf(file, "\"name\": \"%s\", \"argc\": %d, \"last\": \"%s\"}\n", argv[0], argc,
            argv[argc - 1]);
    return fclose(file) != 0;
}

/* The member whose rank is argv[1] returns 7. */
MTSCHED_CALL(fail_on_rank) {
    return argc == 2 && rank_in(comm) == strtol(argv[1], NULL, 10) ? 7 : 0;
}

/* Makes the file argv[1], then returns once the file argv[2] exists. */
MTSCHED_CALL(await_file) {
    (void)comm;
    FILE *file = argc == 3 ? fopen(argv[1], "w") : NULL;
    if (!file || fclose(file) != 0)
        return 1;
    while (access(argv[2], F_OK) != 0)
        usleep(10000);
    return 0;
}
