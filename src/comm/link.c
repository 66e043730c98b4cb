#include "comm/link.h"

#include "base/units.h"
#include "comm/stream.h"
#include "comm/world_mpi.h"

#include <unistd.h>

enum { MOST_MESSAGES_PER_TURN = 256 };
#define DRAIN_TIMEOUT_US MT_SECOND_US

struct place {
    uint32_t host_id;
    uint32_t watcher; /* of the host whose id is this rank */
    bool is_located, polls;
    bool can_ring;            /* its bells reach the other ranks of its host */
    bool is_doubted, is_dead; /* a rank is doubted from a missed ping until it is heard again */
};

struct mt_link {
    struct mt_world *world;
    struct mt_loop *loop;
    struct mt_bells *bells;
    struct mt_stream *stream;
    struct {
        mt_message_fn *handler;
        void *context;
    } sides[2];
    struct place *places; /* rank 0's, by rank */
    bool polls;
    int lower_rank; /* a descriptor that shows that rank's death, or -1 */
    bool was_rung;
    int64_t announced; /* messages rung for and not yet received */
    int64_t last_activity_us, last_look_us;
};

static bool can_watch(const struct place *place, uint32_t host_id) {
    return place->is_located && place->host_id == host_id && place->can_ring &&
           !place->is_doubted && !place->is_dead;
}

static void ask_to_ring(struct mt_link *link, uint32_t watcher, uint32_t rank, size_t times) {
    mt_buf *out = mt_stream_begin(link->stream, watcher, MT_MSG_RING);
    mt_put_uint(out, rank);
    mt_put_uint(out, times);
}

/* If a host's watcher is dead or doubted, a rank there that is neither takes over. */
static void review_watcher(struct mt_link *link, uint32_t host_id) {
    struct place *places = link->places;
    if (host_id == 0 || can_watch(&places[places[host_id].watcher], host_id))
        return;
    for (uint32_t rank = host_id; rank < link->world->size; rank++) {
        if (can_watch(&places[rank], host_id)) {
            places[host_id].watcher = rank;
            places[rank].polls = true;
            ask_to_ring(link, rank, MT_NONE, 0);
            return;
        }
    }
}

static void wake(void *context, uint32_t to, size_t messages) {
    struct mt_link *link = context;
    if (mt_bells_reach(link->bells, to))
        mt_bells_ring(link->bells, to, messages);
    else if (!link->places && to != 0)
        ask_to_ring(link, 0, to, messages);
    else if (link->places && link->places[to].is_located && !link->places[to].polls)
        ask_to_ring(link, link->places[link->places[to].host_id].watcher, to, messages);
}

static void ring(struct mt_link *link, struct mt_reader request) {
    uint32_t rank = mt_get_u32(&request);
    if (link->places) {
        wake(link, rank, mt_get_uint(&request));
        return;
    }
    link->polls = true;
    /* A new watcher wakes all its neighbours, since rings may have been lost with the old one. */
    if (rank == MT_NONE)
        mt_bells_ring_all(link->bells);
    else
        mt_bells_ring(link->bells, rank, mt_get_uint(&request));
}

static void on_frame(void *context, uint32_t from, uint8_t type, struct mt_reader body) {
    struct mt_link *link = context;
    if (link->places && link->places[from].is_doubted) {
        link->places[from].is_doubted = false;
        review_watcher(link, link->places[from].host_id);
    }
    if (type == MT_MSG_RING) {
        ring(link, body);
        return;
    }
    enum mt_link_side side = type >= MT_MSG_FIRST_TO_AGENT ? MT_SIDE_AGENT : MT_SIDE_SCHEDULER;
    if (link->sides[side].handler)
        link->sides[side].handler(link->sides[side].context, from, (enum mt_message)type, body);
}

static void on_bell(void *context, int fd) {
    struct mt_link *link = context;
    (void)fd;
    link->announced += (int64_t)mt_bells_collect(link->bells);
    link->was_rung = true;
    link->last_activity_us = mt_now_us();
}

/* Nobody can wake the rank that rank 0 chooses as the next watcher. So a rank starts to poll by
 * itself once all ranks below it on its host have died. */
static void watch_lower_rank(void *context, int fd) {
    struct mt_link *link = context;
    (void)fd;
    mt_loop_close(link->loop, &link->lower_rank);
    link->lower_rank = mt_bells_watch_lower_rank(link->bells, link->world->rank);
    if (link->lower_rank >= 0)
        mt_loop_watch(link->loop, link->lower_rank, watch_lower_rank, link);
    else
        link->polls = true;
}

/* Even a rank that is rung for looks now and then: its watcher may have died. */
static int64_t next_routine_look_us(const struct mt_link *link) {
    return link->last_look_us + mt_heartbeat_interval_us(link->world) * 3 / 2;
}

static int64_t receive_step(void *context, int64_t now_us) {
    struct mt_link *link = context;
    bool is_routine = now_us >= next_routine_look_us(link);
    /* An empty look makes an oversubscribed MPI yield the processor, so looks are not wasted. */
    bool looks_until_empty = link->polls || is_routine || (link->was_rung && link->announced <= 0);
    link->was_rung = false;
    for (int count = 0; looks_until_empty || link->announced > 0; count++) {
        if (count == MOST_MESSAGES_PER_TURN)
            return now_us;
        /* A test may only start the transfer that the next one finds. */
        if (mt_stream_receive(link->stream) == MT_NONE &&
            (link->polls || mt_stream_receive(link->stream) == MT_NONE))
            break;
        link->announced--;
        link->last_activity_us = link->last_look_us = now_us;
    }
    if (is_routine || link->polls) {
        link->announced = 0;
        link->last_look_us = now_us;
    }
    return MT_NEVER;
}

static int64_t send_step(void *context, int64_t now_us) {
    struct mt_link *link = context;
    bool has_sent = mt_stream_flush(link->stream, wake);
    /* Agents are not told of each other's deaths, and a send to a dead one may never end. */
    if (!link->places)
        mt_stream_give_up_before(link->stream, now_us - link->world->settings.heartbeat_timeout_us);
    if (has_sent)
        link->last_activity_us = now_us;
    /* Frames to itself have been handled just now, after the steps that act on them. */
    if (has_sent && link->world->rank == 0 && link->world->is_agent)
        return now_us;
    if (mt_stream_progress(link->stream) || link->polls || link->announced > 0)
        return mt_next_poll_us(now_us, link->last_activity_us);
    return next_routine_look_us(link);
}

struct mt_link *mt_link_create(struct mt_world *world, struct mt_loop *loop) {
    struct mt_link *link = mt_alloc(1, sizeof *link);
    *link = (struct mt_link){.world = world,
                             .loop = loop,
                             .bells = world->mpi->bells,
                             .lower_rank = -1,
                             .last_activity_us = mt_now_us(),
                             .last_look_us = mt_now_us()};
    link->stream = mt_stream_create(MPI_COMM_WORLD, on_frame, link);
    if (world->rank == 0) {
        link->places = mt_alloc(world->size, sizeof *link->places);
        for (uint32_t rank = 0; rank < world->size; rank++) {
            link->places[rank].watcher = rank;
            link->polls |= !mt_bells_reach(link->bells, rank);
        }
    } else {
        /* Bells work both ways or not at all. */
        link->polls = world->rank == world->host_id || !mt_bells_reach(link->bells, world->host_id);
        if (!link->polls && world->host_id != 0)
            watch_lower_rank(link, -1);
    }
    mt_loop_watch(loop, mt_bells_fd(link->bells), on_bell, link);
    mt_loop_add_step(loop, receive_step, link);
    return link;
}

void mt_link_add_send_step(struct mt_link *link) {
    mt_loop_add_step(link->loop, send_step, link);
}

void mt_link_destroy(struct mt_link *link) {
    mt_stream_destroy(link->stream);
    mt_loop_close(link->loop, &link->lower_rank);
    free(link->places);
    free(link);
}

void mt_link_listen(struct mt_link *link, enum mt_link_side side, mt_message_fn *handler,
                    void *context) {
    link->sides[side].handler = handler;
    link->sides[side].context = context;
}

mt_buf *mt_link_begin(struct mt_link *link, uint32_t to, enum mt_message type) {
    return mt_stream_begin(link->stream, to, (uint8_t)type);
}

void mt_link_drain(struct mt_link *link) {
    mt_stream_flush(link->stream, wake);
    /* A watcher that leaves can ring for its neighbours no more, and they are leaving too. */
    if (link->polls && link->world->rank > 0)
        mt_bells_ring_all(link->bells);
    int64_t began_us = mt_now_us();
    for (int64_t now_us = began_us;
         mt_stream_progress(link->stream) && now_us - began_us < DRAIN_TIMEOUT_US;
         now_us = mt_now_us())
        usleep((useconds_t)(mt_next_poll_us(now_us, began_us) - now_us));
}

bool mt_link_polls(const struct mt_link *link) {
    return link->polls;
}

void mt_link_locate(struct mt_link *link, uint32_t rank, uint32_t host_id, bool polls) {
    link->places[rank].is_located = true;
    link->places[rank].host_id = host_id;
    link->places[rank].polls = polls;
    link->places[rank].can_ring = rank == host_id || !polls;
}

void mt_link_doubt(struct mt_link *link, uint32_t rank) {
    link->places[rank].is_doubted = true;
    review_watcher(link, link->places[rank].host_id);
}

void mt_link_forget(struct mt_link *link, uint32_t rank) {
    link->places[rank].is_dead = true;
    review_watcher(link, link->places[rank].host_id);
    mt_stream_flush(link->stream, wake);
    mt_stream_abandon(link->stream, rank);
}
