#include "comm/stream.h"

#include "os/loop.h"

#include <string.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum {
    TAG = 7001,
    SHORTEST_PAUSE_US = 20,
    LONGEST_PAUSE_US = 8000,
    SILENCE_PER_PAUSE = 16,
};

struct peer {
    mt_buf in, out;
    uint64_t messages_sent;
    bool is_abandoned;
};

struct send {
    MPI_Request request;
    uint32_t to;
    int64_t begun_us;
    void *data;
};

struct mt_stream {
    MPI_Comm comm;
    uint32_t rank;
    mt_stream_frame_fn *on_frame;
    void *context;
    MT_VEC(struct peer) peers;
    mt_ids written_to;
    uint32_t open_peer;
    size_t open_frame;
    MT_VEC(struct send) sends;
    uint64_t messages_received;
    MPI_Request receipt;
    uint8_t inbox[MT_STREAM_MESSAGE_BYTES];
};

int64_t mt_next_poll_us(int64_t now_us, int64_t last_activity_us) {
    int64_t pause_us = (now_us - last_activity_us) / SILENCE_PER_PAUSE;
    return now_us + MT_MIN(MT_MAX(pause_us, SHORTEST_PAUSE_US), LONGEST_PAUSE_US);
}

/* Returns whether a receive is posted. MPICH 5 over UCX loses messages that meet a receive from any
 * source, so there the receive waits until a probe has found a sender. */
static bool post_receive(struct mt_stream *stream) {
    if (stream->receipt != MPI_REQUEST_NULL)
        return true;
    MPI_Status found = {.MPI_SOURCE = MPI_ANY_SOURCE};
#ifdef MPICH
    int has_come = 0;
    if (MPI_Iprobe(MPI_ANY_SOURCE, TAG, stream->comm, &has_come, &found) != MPI_SUCCESS ||
        !has_come)
        return false;
#endif
    return MPI_Irecv(stream->inbox, MT_STREAM_MESSAGE_BYTES, MPI_BYTE, found.MPI_SOURCE, TAG,
                     stream->comm, &stream->receipt) == MPI_SUCCESS;
}

struct mt_stream *mt_stream_create(MPI_Comm comm, mt_stream_frame_fn *on_frame, void *context) {
    struct mt_stream *stream = mt_alloc(1, sizeof *stream);
    int rank;
    MPI_Comm_rank(comm, &rank);
    stream->comm = comm;
    stream->rank = (uint32_t)rank;
    stream->on_frame = on_frame;
    stream->context = context;
    stream->open_peer = MT_NONE;
    stream->receipt = MPI_REQUEST_NULL;
    return stream;
}

/* MPI may still read the data of a send that is given up, so the data is never freed. */
static void give_up_sends(struct mt_stream *stream, uint32_t to, int64_t before_us) {
    size_t kept = 0;
    MT_EACH (send, stream->sends) {
        if (send->to == to || send->begun_us < before_us)
            MPI_Request_free(&send->request);
        else
            stream->sends.at[kept++] = *send;
    }
    stream->sends.count = kept;
}

static struct peer *peer_of(struct mt_stream *stream, uint32_t rank) {
    while (stream->peers.count <= rank)
        MT_PUSH(stream->peers, (struct peer){0});
    return &stream->peers.at[rank];
}

void mt_stream_abandon(struct mt_stream *stream, uint32_t peer) {
    peer_of(stream, peer)->is_abandoned = true;
    give_up_sends(stream, peer, INT64_MIN);
}

void mt_stream_give_up_before(struct mt_stream *stream, int64_t time_us) {
    if (stream->sends.count > 0 && stream->sends.at[0].begun_us < time_us)
        give_up_sends(stream, MT_NONE, time_us);
}

static void end_frame(struct mt_stream *stream) {
    if (stream->open_peer != MT_NONE)
        mt_frame_end(&stream->peers.at[stream->open_peer].out, stream->open_frame);
    stream->open_peer = MT_NONE;
}

mt_buf *mt_stream_begin(struct mt_stream *stream, uint32_t to, uint8_t type) {
    end_frame(stream);
    mt_buf *out = &peer_of(stream, to)->out;
    if (out->count == 0)
        MT_PUSH(stream->written_to, to);
    stream->open_peer = to;
    stream->open_frame = mt_frame_begin(out, type);
    return out;
}

/* A handler may write frames, which can reallocate `peers`, so this works on a copy of `in`. */
static void deliver(struct mt_stream *stream, uint32_t from, const uint8_t *data, size_t size) {
    mt_buf in = peer_of(stream, from)->in;
    mt_buf_add(&in, data, size);
    struct mt_reader rest = mt_reader_of(in.at, in.count), body;
    for (uint8_t type; mt_frame_next(&rest, &type, &body);)
        stream->on_frame(stream->context, from, type, body);
    mt_buf_drop_front(&in, in.count - rest.left);
    stream->peers.at[from].in = in;
}

static size_t send_messages(struct mt_stream *stream, uint32_t to, const mt_buf *out) {
    size_t messages = 0;
    int64_t now_us = mt_now_us();
    for (size_t at = 0; at < out->count; at += MT_STREAM_MESSAGE_BYTES, messages++) {
        size_t size = MT_MIN(out->count - at, MT_STREAM_MESSAGE_BYTES);
        struct send send = {.to = to,
                            .begun_us = now_us,
                            .data = memcpy(mt_realloc(NULL, size, 1), out->at + at, size)};
        if (MPI_Isend(send.data, (int)size, MPI_BYTE, (int)to, TAG, stream->comm, &send.request) ==
            MPI_SUCCESS) {
            MT_PUSH(stream->sends, send);
            stream->peers.at[to].messages_sent++;
        } else {
            free(send.data);
        }
    }
    return messages;
}

bool mt_stream_flush(struct mt_stream *stream, mt_stream_sent_fn *on_sent) {
    for (size_t i = 0; i < stream->written_to.count; i++) {
        end_frame(stream);
        uint32_t to = stream->written_to.at[i];
        mt_buf out = stream->peers.at[to].out;
        if (to == stream->rank) {
            stream->peers.at[to].out = (mt_buf){0};
            deliver(stream, to, out.at, out.count);
            MT_RELEASE(out);
            continue;
        }
        size_t messages = stream->peers.at[to].is_abandoned ? 0 : send_messages(stream, to, &out);
        stream->peers.at[to].out.count = 0;
        if (messages > 0)
            on_sent(stream->context, to, messages);
    }
    bool any = stream->written_to.count > 0;
    stream->written_to.count = 0;
    return any;
}

bool mt_stream_progress(struct mt_stream *stream) {
    /* Each test drives MPI's whole engine, so a few unfinished sends are enough to look at. */
    enum { MOST_UNFINISHED_TESTS = 4 };
    size_t kept = 0;
    MT_EACH (send, stream->sends) {
        int is_done = 0;
        if (kept < MOST_UNFINISHED_TESTS &&
            (MPI_Test(&send->request, &is_done, MPI_STATUS_IGNORE) != MPI_SUCCESS || is_done))
            free(send->data);
        else
            stream->sends.at[kept++] = *send;
    }
    stream->sends.count = kept;
    return kept > 0;
}

/* Under ULFM, receiving from any source fails until the deaths so far are acknowledged. */
static void acknowledge_deaths(struct mt_stream *stream) {
#if defined(OPEN_MPI) && defined(MPIX_ERR_PROC_FAILED_PENDING)
    MPIX_Comm_failure_ack(stream->comm);
#else
    (void)stream;
#endif
}

uint32_t mt_stream_receive(struct mt_stream *stream) {
    int has_come = 0, size = 0;
    MPI_Status status;
    if (!post_receive(stream) || MPI_Test(&stream->receipt, &has_come, &status) != MPI_SUCCESS) {
        acknowledge_deaths(stream);
        return MT_NONE;
    }
    if (!has_come)
        return MT_NONE;
    stream->messages_received++;
    MPI_Get_count(&status, MPI_BYTE, &size);
    if (status.MPI_SOURCE >= 0)
        deliver(stream, (uint32_t)status.MPI_SOURCE, stream->inbox, (size_t)size);
    return status.MPI_SOURCE >= 0 ? (uint32_t)status.MPI_SOURCE : MT_NONE;
}

/* MPICH 5 fails in MPI_Finalize if a message has not been received, such as a last request to ring.
 * Its launcher then kills the job. */
static void drop_messages_under_way(struct mt_stream *stream) {
#ifdef MPICH
    int size;
    MPI_Comm_size(stream->comm, &size);
    uint64_t *sent = mt_alloc((size_t)size, sizeof *sent), expected = 0;
    for (size_t rank = 0; rank < stream->peers.count; rank++)
        sent[rank] = stream->peers.at[rank].messages_sent;
    MPI_Reduce_scatter_block(sent, &expected, 1, MPI_UINT64_T, MPI_SUM, stream->comm);
    free(sent);
    while (stream->messages_received < expected)
        if (post_receive(stream)) {
            MPI_Wait(&stream->receipt, MPI_STATUS_IGNORE);
            stream->messages_received++;
        }
#else
    (void)stream;
#endif
}

void mt_stream_close(struct mt_stream *stream) {
    drop_messages_under_way(stream);
    mt_stream_progress(stream);
    give_up_sends(stream, MT_NONE, MT_NEVER);
    if (stream->receipt != MPI_REQUEST_NULL) {
        MPI_Cancel(&stream->receipt);
        MPI_Wait(&stream->receipt, MPI_STATUS_IGNORE);
    }
    MT_EACH (peer, stream->peers) {
        MT_RELEASE(peer->in);
        MT_RELEASE(peer->out);
    }
    MT_RELEASE(stream->peers);
    MT_RELEASE(stream->written_to);
    MT_RELEASE(stream->sends);
    free(stream);
}
