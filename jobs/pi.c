/* A function for "call" tasks: integrates 4 / (1 + x^2) from 0 to 1, which gives pi. */
#include <mtsched.h>

#include <stdio.h>
#include <stdlib.h>

static double midpoint_sum(long steps, int rank, int size) {
    double sum = 0;
    for (long step = rank; step < steps; step += size) {
        double x = ((double)step + 0.5) / (double)steps;
        sum += 4 / (1 + x * x);
    }
    return sum / (double)steps;
}

static int write_result(const char *path, long steps, int size, double pi) {
    FILE *file = fopen(path, "w");
    if (!file) {
        perror(path);
        return 1;
    }
    int written = fprintf(file, "%.12f from %ld steps on %d nodes\n", pi, steps, size);
    return fclose(file) != 0 || written < 0;
}

/* Arguments: the number of steps, and the file for the result. */
MTSCHED_CALL(integrate) {
    long steps = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (steps < 1)
        return 2;

    int rank = 0;
    int size = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    double part = midpoint_sum(steps, rank, size);
    double pi = 0;
    if (MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, comm) != MPI_SUCCESS)
        return 1;
    return rank == 0 ? write_result(argv[2], steps, size, pi) : 0;
}
