/* message_cost MESSAGES SENT_BYTES RECEIVED_BYTES, on two ranks, prints the microseconds of rank
 * 0's processor that sending one message takes, and receiving one. It uses mtsched's own stream.
 * Rank 0 sleeps until a batch has arrived, so no waiting is counted. */
#include "comm/stream.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 16, FRAME_HEAD_BYTES = 5, PAUSE_US = 2000 };

static double cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

static void on_frame(void *context, uint32_t from, uint8_t type, struct mt_reader body) {
    (void)context, (void)from, (void)type, (void)body;
}

static void on_sent(void *context, uint32_t to, size_t messages) {
    (void)context, (void)to, (void)messages;
}

static double send_batch(struct mt_stream *stream, uint32_t to, size_t bytes) {
    static const uint8_t body[MT_STREAM_MESSAGE_BYTES];
    double began_us = cpu_us();
    for (int i = 0; i < BATCH; i++) {
        mt_buf_add(mt_stream_begin(stream, to, 1), body,
                   MT_MIN(bytes, sizeof body) - FRAME_HEAD_BYTES);
        mt_stream_flush(stream, on_sent);
    }
    while (mt_stream_progress(stream))
        continue;
    return cpu_us() - began_us;
}

static double receive_batch(struct mt_stream *stream) {
    double began_us = cpu_us();
    for (int received = 0; received < BATCH;)
        received += mt_stream_receive(stream) != MT_NONE;
    return cpu_us() - began_us;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: message_cost MESSAGES SENT_BYTES RECEIVED_BYTES\n");
        return 2;
    }
    int rank, provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long batches = MT_MAX(strtol(argv[1], NULL, 10) / BATCH, 1);
    size_t bytes = MT_MAX(strtoul(argv[rank == 0 ? 2 : 3], NULL, 10), FRAME_HEAD_BYTES);
    struct mt_stream *stream = mt_stream_create(MPI_COMM_WORLD, on_frame, NULL);
    double sending_us = 0, receiving_us = 0;
    /* The first batch makes the connection, and is not counted. */
    for (long batch = 0; batch <= batches; batch++) {
        if (rank != 0) {
            receive_batch(stream);
            send_batch(stream, 0, bytes);
            continue;
        }
        double sent_us = send_batch(stream, 1, bytes);
        usleep(PAUSE_US);
        double received_us = receive_batch(stream);
        sending_us += batch > 0 ? sent_us : 0;
        receiving_us += batch > 0 ? received_us : 0;
    }
    if (rank == 0)
        printf("%.3f %.3f\n", sending_us / (double)batches / BATCH,
               receiving_us / (double)batches / BATCH);
    mt_stream_close(stream);
    MPI_Finalize();
    return 0;
}
