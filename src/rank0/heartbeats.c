#include "rank0/heartbeats.h"

#include "base/units.h"
#include "os/worker.h"
#include "rank0/pings.h"
#include "rundir/run_dir.h"

#include <signal.h>

#define NOTICE_INTERVAL_US (500 * MT_MILLISECOND_US)

struct mt_heartbeats {
    const struct mt_run_context *run;
    struct mt_roster *roster;
    struct mt_heartbeat_handlers handlers;
    int64_t ping_at_us, read_notices_at_us;
    bool is_closed;
    struct mt_worker *reader;
    mt_ids dead; /* the reader thread owns this while it works */
};

struct mt_heartbeats *mt_heartbeats_create(const struct mt_run_context *run,
                                           struct mt_roster *roster,
                                           struct mt_heartbeat_handlers handlers) {
    struct mt_heartbeats *heartbeats = mt_alloc(1, sizeof *heartbeats);
    *heartbeats = (struct mt_heartbeats){
        .run = run,
        .roster = roster,
        .handlers = handlers,
        .ping_at_us = mt_now_us() + mt_ping_interval_us(run->heartbeat_timeout_us),
        .reader = mt_worker_create(run->loop)};
    return heartbeats;
}

void mt_heartbeats_destroy(struct mt_heartbeats *heartbeats) {
    mt_worker_destroy(heartbeats->reader);
    MT_RELEASE(heartbeats->dead);
    free(heartbeats);
}

void mt_heartbeats_lose(const struct mt_heartbeats *heartbeats, struct mt_peer *peer,
                        const char *sign) {
    peer->is_lost = true;
    /* If the agent is alive after all, its tasks must not go on beside their reruns. */
    mt_put_stop_request(
        mt_to_peer(heartbeats->roster, peer, MT_MSG_STOP),
        &(struct mt_stop){
            {.booking = MT_NONE}, MT_OUTCOME_LOST, SIGKILL, 0, "its agent was declared lost"});
    mt_transport_note_peer(heartbeats->run->transport, peer->id, MT_PEER_IS_DEAD);
    heartbeats->handlers.on_lost(heartbeats->handlers.context, peer, sign);
}

static void ping_all(const struct mt_heartbeats *heartbeats) {
    struct mt_pings pings = {.transport = heartbeats->run->transport};
    MT_EACH (each, heartbeats->roster->all) {
        struct mt_peer *peer = *each;
        uint32_t host = peer->is_ready ? peer->hello.host_id : MT_NONE;
        if (!peer->is_lost && !peer->job->is_relayed &&
            !mt_pings_add(&pings, peer->id, host, &peer->missed_pings))
            mt_heartbeats_lose(heartbeats, peer, "it has been silent for the heartbeat time-out");
    }
    mt_pings_finish(&pings);
}

void mt_heartbeats_take_answers(const struct mt_heartbeats *heartbeats, struct mt_reader ids) {
    while (ids.left > 0)
        mt_roster_with_id(heartbeats->roster, mt_get_u32(&ids))->missed_pings = 0;
}

static void read_notices(void *context) {
    struct mt_heartbeats *heartbeats = context;
    mt_run_dir_take_death_notices(heartbeats->run->run_dir, heartbeats->run->session->number,
                                  &heartbeats->dead);
}

static void on_notices(void *context) {
    struct mt_heartbeats *heartbeats = context;
    MT_EACH (id, heartbeats->dead) {
        struct mt_peer *peer = mt_roster_with_id(heartbeats->roster, *id);
        if (heartbeats->is_closed || (peer && peer->is_lost))
            continue;
        if (!peer)
            heartbeats->handlers.on_absent_death(heartbeats->handlers.context, *id);
        else if (!peer->job->is_own || *id != peer->job->record.first_rank)
            mt_heartbeats_lose(heartbeats, peer, "it died");
    }
    heartbeats->dead.count = 0;
}

int64_t mt_heartbeats_step(struct mt_heartbeats *heartbeats, int64_t now_us) {
    if (now_us >= heartbeats->ping_at_us) {
        ping_all(heartbeats);
        heartbeats->ping_at_us =
            now_us + mt_ping_interval_us(heartbeats->run->heartbeat_timeout_us);
        heartbeats->handlers.on_beat(heartbeats->handlers.context);
    }
    if (!heartbeats->run->recorder || heartbeats->is_closed ||
        !mt_worker_is_idle(heartbeats->reader))
        return heartbeats->ping_at_us;
    if (now_us >= heartbeats->read_notices_at_us) {
        heartbeats->read_notices_at_us = mt_next_multiple_us(now_us, NOTICE_INTERVAL_US);
        mt_worker_submit(heartbeats->reader, read_notices, on_notices, heartbeats);
    }
    return MT_MIN(heartbeats->ping_at_us, heartbeats->read_notices_at_us);
}

bool mt_heartbeats_close(struct mt_heartbeats *heartbeats) {
    heartbeats->is_closed = true;
    return mt_worker_is_idle(heartbeats->reader);
}
