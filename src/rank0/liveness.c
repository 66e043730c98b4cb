/* Heartbeats, and agents that die or leave. MPI reports no death that can be relied on. A keeper
 * that outlives its agent leaves an obituary, which saves waiting for the time-out. */
#include "base/units.h"
#include "rank0/run_state.h"

#include <signal.h>

/* When a whole job is signalled, work should not hop to agents that are about to say so too. */
#define LEAVING_PAUSE_US (250 * MT_MILLISECOND_US)
#define OBITUARIES_US (500 * MT_MILLISECOND_US)

static void lose(struct mt_run *run, uint32_t rank, const char *sign) {
    struct mt_peer *peer = &run->roster.peers[rank];
    peer->is_lost = true;
    /* Should it hear this after all, its tasks must not go on beside their reruns. */
    mt_put_stop_request(
        mt_message_begin(run->transport, rank, MT_MSG_STOP),
        &(struct mt_stop){
            {.booking = MT_NONE}, MT_OUTCOME_LOST, SIGKILL, 0, "its agent was declared lost"});
    mt_transport_note_peer(run->transport, rank, MT_PEER_IS_DEAD);
    if (run->phase < MT_RUN_RUNNING) {
        run->startup_loss = rank;
        return;
    }
    if (run->phase == MT_RUN_RUNNING) {
        mt_console_note(run, "lost rank %u on %s: %s; its tasks wait for other agents", rank,
                        peer->hello.host, sign);
        mt_sched_agent_lost(run->sched, peer->agent);
        mt_dispatch_actions(run);
        mt_settling_lose_rank(run->settling, rank);
    }
}

/* Silence is counted in pings, not by the clock, so a pause of rank 0 is held against nobody. */
static int64_t ping(struct mt_run *run, int64_t now_us) {
    if (now_us < run->next_ping_us)
        return run->next_ping_us;
    int64_t interval_us = mt_ping_interval_us(run->world->settings.heartbeat_timeout_us);
    for (uint32_t rank = run->roster.first_agent_rank; rank < run->roster.size; rank++) {
        struct mt_peer *peer = &run->roster.peers[rank];
        if (peer->is_lost)
            continue;
        /* A watcher that misses a ping may be dead, and its neighbours then hear late. */
        if (peer->silence_us >= 2 * interval_us)
            mt_transport_note_peer(run->transport, rank, MT_PEER_IS_LATE);
        if (peer->silence_us >= 8 * interval_us) {
            lose(run, rank, "it has been silent for the heartbeat time-out");
        } else {
            peer->silence_us += interval_us;
            mt_message_begin(run->transport, rank, MT_MSG_PING);
        }
    }
    mt_console_report_to_launch(run);
    return run->next_ping_us = now_us + interval_us;
}

static void read_obituaries(void *context) {
    struct mt_run *run = context;
    mt_run_dir_take_obituaries(run->run_dir, run->session->number, &run->obituaries);
}

static void on_obituaries(void *context) {
    struct mt_run *run = context;
    MT_EACH (rank, run->obituaries) {
        if (run->phase > MT_RUN_RUNNING || *rank == 0 || *rank >= run->roster.size ||
            run->roster.peers[*rank].is_lost)
            continue;
        mt_transport_note_peer(run->transport, *rank, MT_PEER_IS_LATE);
        lose(run, *rank, "it died");
    }
    run->obituaries.count = 0;
}

int64_t mt_liveness_step(struct mt_run *run, int64_t now_us) {
    int64_t ping_us = ping(run, now_us);
    if (!run->recorder || run->phase > MT_RUN_RUNNING || !mt_worker_is_idle(run->obituary_reader))
        return ping_us;
    if (now_us >= run->next_obituaries_us) {
        run->next_obituaries_us = now_us + OBITUARIES_US;
        mt_worker_submit(run->obituary_reader, read_obituaries, on_obituaries, run);
    }
    return MT_MIN(ping_us, run->next_obituaries_us);
}

void mt_liveness_leaving(struct mt_run *run, uint32_t rank, struct mt_reader body) {
    struct mt_peer *peer = &run->roster.peers[rank];
    bool by_signal = mt_get_uint(&body);
    peer->is_retired |= !by_signal;
    if (run->phase != MT_RUN_RUNNING) {
        run->wants_stop |= by_signal;
        return;
    }
    mt_pool_lose_agent(run->pool, peer->agent);
    if (!by_signal) {
        mt_console_note(run, "retired rank %u on %s: %s", rank, peer->hello.host,
                        mt_get_text(&body));
        return;
    }
    run->paused_until_us = mt_now_us() + LEAVING_PAUSE_US;
    run->signalled_agents++;
    run->wants_stop |= run->pool->tally.agents == 0;
}
