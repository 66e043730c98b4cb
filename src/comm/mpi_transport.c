#include "comm/mpi_transport.h"

#include "base/units.h"
#include "comm/stream.h"
#include "comm/world_mpi.h"

#include <unistd.h>

enum { MOST_MESSAGES_PER_TURN = 256 };
#define DRAIN_TIMEOUT_US MT_SECOND_US
/* After a result, the next order is often there before a watcher would notice it. */
#define AWAITS_ANSWER_US (2 * MT_MILLISECOND_US)
/* A task on another host can end at any time, and the next may wait for it. So after news of tasks,
 * rank 0 polls more keenly than mt_next_poll_us has it. */
enum { SHORTEST_KEEN_PAUSE_US = 500, SILENCE_PER_KEEN_PAUSE = 96 };

/* The transport's own frames, whose types lie above those of messages. */
enum {
    FRAME_RING = 0xf0, /* the rank to ring for, and how often */
    FRAME_PLACE,       /* to rank 0: the sender's host, and whether it polls */
};

/* What rank 0 knows about each rank. */
struct place {
    uint32_t host_id;
    uint32_t watcher; /* the watcher of the host whose id is this rank */
    bool is_located, polls;
    bool can_ring;            /* its bells reach the other ranks of its host */
    bool is_doubted, is_dead; /* a rank is doubted from a missed ping until it is heard again */
};

struct mpi_transport {
    struct mt_transport transport;
    struct mt_world *world;
    struct mt_loop *loop;
    struct mt_bells *bells;
    struct mt_stream *stream;
    struct place *places; /* rank 0's, by rank */
    /* A look is a check for messages. A rank that polls looks without being rung. */
    bool polls;
    int lower_rank; /* becomes readable when the next lower rank on the host dies; or -1 */
    bool was_rung;
    int64_t announced; /* messages rung for and not yet received */
    int64_t last_activity_us, last_look_us;
    bool has_work; /* has just sent or received more than heartbeats */
    bool has_sent_result;
    int64_t last_work_us, awaits_answer_until_us;
};

static bool is_heartbeat(unsigned type) {
    return type == MT_MSG_PING || type == MT_MSG_ALIVE || type == MT_MSG_PING_ANSWERED;
}

static bool can_watch(const struct place *place, uint32_t host_id) {
    return place->is_located && place->host_id == host_id && place->can_ring &&
           !place->is_doubted && !place->is_dead;
}

static void ask_to_ring(struct mpi_transport *mpi, uint32_t watcher, uint32_t rank, size_t times) {
    mt_buf *out = mt_stream_begin(mpi->stream, watcher, FRAME_RING);
    mt_put_uint(out, rank);
    mt_put_uint(out, times);
}

/* If a host's watcher is dead or doubted, a rank there that is neither takes over. */
static void review_watcher(struct mpi_transport *mpi, uint32_t host_id) {
    struct place *places = mpi->places;
    if (host_id == 0 || can_watch(&places[places[host_id].watcher], host_id))
        return;
    for (uint32_t rank = host_id; rank < mpi->world->size; rank++) {
        if (can_watch(&places[rank], host_id)) {
            places[host_id].watcher = rank;
            places[rank].polls = true;
            ask_to_ring(mpi, rank, MT_NONE, 0);
            return;
        }
    }
}

static void wake(void *context, uint32_t to, size_t messages) {
    struct mpi_transport *mpi = context;
    if (mt_bells_reach(mpi->bells, to))
        mt_bells_ring(mpi->bells, to, messages);
    else if (!mpi->places && to != 0)
        ask_to_ring(mpi, 0, to, messages);
    else if (mpi->places && mpi->places[to].is_located && !mpi->places[to].polls)
        ask_to_ring(mpi, mpi->places[mpi->places[to].host_id].watcher, to, messages);
}

static void ring(struct mpi_transport *mpi, struct mt_reader request) {
    uint32_t rank = mt_get_u32(&request);
    if (mpi->places) {
        wake(mpi, rank, mt_get_uint(&request));
        return;
    }
    mpi->polls = true;
    /* A new watcher wakes all its neighbours, since rings may have been lost with the old one. */
    if (rank == MT_NONE)
        mt_bells_ring_all(mpi->bells);
    else
        mt_bells_ring(mpi->bells, rank, mt_get_uint(&request));
}

static void locate(struct mpi_transport *mpi, uint32_t rank, struct mt_reader body) {
    MT_ASSERT(mpi->places);
    struct place *place = &mpi->places[rank];
    place->is_located = true;
    place->host_id = mt_get_u32(&body);
    place->polls = mt_get_uint(&body);
    place->can_ring = rank == place->host_id || !place->polls;
}

static void on_frame(void *context, uint32_t from, uint8_t type, struct mt_reader body) {
    struct mpi_transport *mpi = context;
    if (mpi->places && mpi->places[from].is_doubted) {
        mpi->places[from].is_doubted = false;
        review_watcher(mpi, mpi->places[from].host_id);
    }
    mpi->has_work |= !is_heartbeat(type);
    if (type == FRAME_RING)
        ring(mpi, body);
    else if (type == FRAME_PLACE)
        locate(mpi, from, body);
    else
        mt_transport_deliver(&mpi->transport, from, (enum mt_message)type, body);
}

static void on_bell(void *context, int fd) {
    struct mpi_transport *mpi = context;
    (void)fd;
    mpi->announced += (int64_t)mt_bells_collect(mpi->bells);
    mpi->was_rung = true;
    mpi->last_activity_us = mt_now_us();
}

/* Nobody can wake the rank that rank 0 chooses as the next watcher. So a rank starts to poll by
 * itself once all ranks below it on its host have died. */
static void watch_lower_rank(void *context, int fd) {
    struct mpi_transport *mpi = context;
    (void)fd;
    mt_loop_close(mpi->loop, &mpi->lower_rank);
    mpi->lower_rank = mt_bells_watch_lower_rank(mpi->bells, mpi->world->rank);
    if (mpi->lower_rank >= 0)
        mt_loop_watch(mpi->loop, mpi->lower_rank, watch_lower_rank, mpi);
    else
        mpi->polls = true;
}

/* Even a rank that relies on its bell looks now and then, since its watcher may have died. */
static int64_t next_routine_look_us(const struct mpi_transport *mpi) {
    return mpi->last_look_us +
           mt_ping_interval_us(mpi->world->settings.heartbeat_timeout_us) * 3 / 2;
}

static int64_t receive_step(void *context, int64_t now_us) {
    struct mpi_transport *mpi = context;
    bool is_routine = now_us >= next_routine_look_us(mpi);
    /* A look that finds nothing makes an oversubscribed MPI yield the processor, so a rank normally
     * looks only for as many messages as were announced. */
    bool looks_until_empty = mpi->polls || is_routine || now_us < mpi->awaits_answer_until_us ||
                             (mpi->was_rung && mpi->announced <= 0);
    mpi->was_rung = false;
    for (int count = 0; looks_until_empty || mpi->announced > 0; count++) {
        if (count == MOST_MESSAGES_PER_TURN)
            return now_us;
        /* One MPI_Test may only start a transfer, which the next one then finds. */
        if (mt_stream_receive(mpi->stream) == MT_NONE &&
            (mpi->polls || mt_stream_receive(mpi->stream) == MT_NONE))
            break;
        mpi->announced--;
        mpi->last_look_us = now_us;
    }
    if (is_routine || mpi->polls) {
        mpi->announced = 0;
        mpi->last_look_us = now_us;
    }
    return MT_NEVER;
}

static int64_t send_step(void *context, int64_t now_us) {
    struct mpi_transport *mpi = context;
    bool has_sent = mt_stream_flush(mpi->stream, wake);
    /* Agents are not told of each other's deaths, and a send to a dead one may never end. */
    if (!mpi->places)
        mt_stream_give_up_before(mpi->stream, now_us - mpi->world->settings.heartbeat_timeout_us);
    if (mpi->has_work)
        mpi->last_activity_us = mpi->last_work_us = now_us;
    if (mpi->has_sent_result && !mpi->polls && mpi->world->host_id != 0)
        mpi->awaits_answer_until_us = now_us + AWAITS_ANSWER_US;
    mpi->has_work = mpi->has_sent_result = false;
    /* The flush has just delivered this rank's frames to itself, after the steps that act on them
     * have run, so those steps need another turn. */
    if (has_sent && mpi->world->rank == 0 && mpi->world->is_agent)
        return now_us;
    if (!mt_stream_progress(mpi->stream) && !mpi->polls && mpi->announced <= 0 &&
        now_us >= mpi->awaits_answer_until_us)
        return next_routine_look_us(mpi);
    int64_t poll_us = mt_next_poll_us(now_us, mpi->last_activity_us);
    int64_t keen_pause_us = (now_us - mpi->last_work_us) / SILENCE_PER_KEEN_PAUSE;
    return mpi->places ? MT_MIN(poll_us, now_us + MT_MAX(keen_pause_us, SHORTEST_KEEN_PAUSE_US))
                       : poll_us;
}

static mt_buf *begin(struct mt_transport *transport, mt_address to, enum mt_message type) {
    struct mpi_transport *mpi = (struct mpi_transport *)transport;
    mpi->has_work |= !is_heartbeat(type);
    mpi->has_sent_result |= type == MT_MSG_RESULT || type == MT_MSG_SAVED;
    return mt_stream_begin(mpi->stream, to, (uint8_t)type);
}

static void note_peer(struct mt_transport *transport, mt_address rank, enum mt_peer_news news) {
    struct mpi_transport *mpi = (struct mpi_transport *)transport;
    mpi->places[rank].is_doubted = true;
    mpi->places[rank].is_dead |= news == MT_PEER_IS_DEAD;
    review_watcher(mpi, mpi->places[rank].host_id);
    if (news == MT_PEER_IS_DEAD) {
        mt_stream_flush(mpi->stream, wake);
        mt_stream_abandon(mpi->stream, rank);
    }
}

struct mt_transport *mt_mpi_transport_create(struct mt_world *world, struct mt_loop *loop) {
    static const struct mt_transport_table table = {begin, note_peer};
    struct mpi_transport *mpi = mt_alloc(1, sizeof *mpi);
    *mpi = (struct mpi_transport){.transport.table = &table,
                                  .world = world,
                                  .loop = loop,
                                  .bells = world->mpi->bells,
                                  .lower_rank = -1,
                                  .last_activity_us = mt_now_us(),
                                  .last_look_us = mt_now_us()};
    mpi->stream = world->mpi->stream = mt_stream_create(MPI_COMM_WORLD, on_frame, mpi);
    if (world->rank == 0) {
        mpi->places = mt_alloc(world->size, sizeof *mpi->places);
        for (uint32_t rank = 0; rank < world->size; rank++) {
            mpi->places[rank].watcher = rank;
            mpi->polls |= !mt_bells_reach(mpi->bells, rank);
        }
    } else {
        /* If this rank cannot ring the host's lowest rank, that rank cannot ring it either. */
        mpi->polls = world->rank == world->host_id || !mt_bells_reach(mpi->bells, world->host_id);
        if (!mpi->polls && world->host_id != 0)
            watch_lower_rank(mpi, -1);
    }
    mt_buf *place = mt_stream_begin(mpi->stream, 0, FRAME_PLACE);
    mt_put_uint(place, world->host_id);
    mt_put_uint(place, mpi->polls);
    mt_loop_watch(loop, mt_bells_fd(mpi->bells), on_bell, mpi);
    mt_loop_add_step(loop, receive_step, mpi);
    mt_loop_add_last_step(loop, send_step, mpi);
    return &mpi->transport;
}

void mt_mpi_transport_destroy(struct mt_transport *transport) {
    struct mpi_transport *mpi = (struct mpi_transport *)transport;
    mt_loop_close(mpi->loop, &mpi->lower_rank);
    free(mpi->places);
    free(mpi);
}

void mt_mpi_transport_drain(struct mt_transport *transport) {
    struct mpi_transport *mpi = (struct mpi_transport *)transport;
    mt_stream_flush(mpi->stream, wake);
    /* A watcher that exits can ring no more, so it wakes its neighbours, which must exit too. */
    if (mpi->polls && mpi->world->rank > 0)
        mt_bells_ring_all(mpi->bells);
    int64_t began_us = mt_now_us();
    for (int64_t now_us = began_us;
         mt_stream_progress(mpi->stream) && now_us - began_us < DRAIN_TIMEOUT_US;
         now_us = mt_now_us())
        usleep((useconds_t)(mt_next_poll_us(now_us, began_us) - now_us));
}
