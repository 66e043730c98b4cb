#include "comm/training_job.h"

#include <mpi.h>
#include <unistd.h>

enum { SHORTEST_NAP_US = 20, LONGEST_NAP_US = 2000 };

struct mt_training_job mt_training_job_open(void) {
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return (struct mt_training_job){(uint32_t)rank, (uint32_t)size};
}

void mt_training_job_close(void) {
    MPI_Finalize();
}

static void nap(unsigned *waited_us) {
    unsigned nap_us = MT_MAX(*waited_us / 8, SHORTEST_NAP_US);
    usleep(nap_us);
    *waited_us = MT_MIN(*waited_us + nap_us, 8 * LONGEST_NAP_US);
}

void mt_training_job_send(uint32_t rank, const void *data, size_t size) {
    MPI_Request request;
    MPI_Isend(data, (int)size, MPI_BYTE, (int)rank, 0, MPI_COMM_WORLD, &request);
    int is_sent;
    for (unsigned waited_us = 0; MPI_Test(&request, &is_sent, MPI_STATUS_IGNORE), !is_sent;)
        nap(&waited_us);
}

uint32_t mt_training_job_receive(mt_buf *message) {
    MPI_Status status;
    int has_come, size;
    for (unsigned waited_us = 0;
         MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &has_come, &status), !has_come;)
        nap(&waited_us);
    MPI_Get_count(&status, MPI_BYTE, &size);
    message->count = (size_t)size;
    MT_RESERVE(*message, message->count);
    MPI_Recv(message->at, size, MPI_BYTE, status.MPI_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return (uint32_t)status.MPI_SOURCE;
}
