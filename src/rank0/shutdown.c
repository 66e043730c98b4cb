#include "rank0/shutdown.h"

#include "base/units.h"

#include <signal.h>

#define LAST_RESULTS_US (2 * MT_SECOND_US) /* for results to arrive after SIGKILL */
/* When one agent is signalled, the rest often follow, so nothing is started for this long. */
#define LEAVING_PAUSE_US (250 * MT_MILLISECOND_US)

struct departure {
    const struct mt_peer *peer;
    struct mt_deadlines deadlines;
    bool is_draining;
};

struct mt_shutdown {
    const struct mt_run_context *run;
    struct mt_roster *roster;
    struct mt_dispatcher *dispatch;
    struct mt_attempt_log *log;
    struct mt_console *console;
    struct mt_allocation *allocation;
    unsigned wishes;
    bool has_begun, is_draining, any_agent_was_signalled;
    enum mt_stop_reason reason; /* of the interruption */
    int64_t give_up_at_us;      /* 0 until the run is interrupted */
    int64_t paused_until_us;
    MT_VEC(struct departure) departures;
    size_t agents_seen;
};

struct mt_shutdown *mt_shutdown_create(const struct mt_run_context *run, struct mt_roster *roster,
                                       struct mt_dispatcher *dispatch, struct mt_attempt_log *log,
                                       struct mt_console *console) {
    struct mt_shutdown *shutdown = mt_alloc(1, sizeof *shutdown);
    *shutdown = (struct mt_shutdown){.run = run,
                                     .roster = roster,
                                     .dispatch = dispatch,
                                     .log = log,
                                     .console = console,
                                     .allocation = mt_allocation_create(run->loop, run->options)};
    return shutdown;
}

void mt_shutdown_destroy(struct mt_shutdown *shutdown) {
    mt_allocation_destroy(shutdown->allocation);
    MT_RELEASE(shutdown->departures);
    free(shutdown);
}

struct mt_allocation *mt_shutdown_allocation(const struct mt_shutdown *shutdown) {
    return shutdown->allocation;
}

void mt_shutdown_wish(struct mt_shutdown *shutdown, enum mt_stop_wish wish) {
    shutdown->wishes |= wish;
}

bool mt_shutdown_is_wished(const struct mt_shutdown *shutdown, enum mt_stop_wish wish) {
    return shutdown->wishes & wish;
}

void mt_shutdown_agent_leaves(struct mt_shutdown *shutdown, const struct mt_peer *peer,
                              const char *cause) {
    struct mt_pool *pool = shutdown->run->pool;
    mt_pool_lose_agent(pool, peer->agent);
    if (cause) {
        mt_console_note(shutdown->console, "retired rank %u on %s: %s", peer->id, peer->hello.host,
                        cause);
        return;
    }
    shutdown->paused_until_us = mt_now_us() + LEAVING_PAUSE_US;
    shutdown->any_agent_was_signalled = true;
    if (pool->tally.agents == 0)
        mt_shutdown_wish(shutdown, MT_WISH_TERMINATE);
}

bool mt_shutdown_any_agent_was_signalled(const struct mt_shutdown *shutdown) {
    return shutdown->any_agent_was_signalled;
}

uint64_t mt_shutdown_record(const struct mt_shutdown *shutdown, enum mt_stop_reason reason) {
    const struct mt_run_context *run = shutdown->run;
    mt_put_stop(mt_journal_of(run),
                &(struct mt_stop_record){reason, mt_run_time_us(run),
                                         mt_attempt_log_finished(shutdown->log)});
    return mt_recorder_mark(run->recorder);
}

static bool uses_agent(const struct mt_grant *grant, uint32_t agent) {
    MT_EACH (member, grant->members)
        if (member->agent == agent)
            return true;
    return false;
}

/* Asks the tasks on `agent` to checkpoint, or those on all agents if it is MT_NONE. */
static void ask_for_checkpoints(const struct mt_shutdown *shutdown, uint32_t agent,
                                int64_t grace_us) {
    const struct mt_run_context *run = shutdown->run;
    MT_EACH (booking, *mt_sched_live_bookings(run->sched)) {
        struct mt_ticket ticket = mt_ticket_of(run, *booking);
        if (mt_sched_def_of(run->sched, ticket.task)->terms->preempt == MT_PREEMPT_CHECKPOINT &&
            (agent == MT_NONE || uses_agent(mt_grant_of(run, *booking), agent)))
            mt_dispatch_stop(shutdown->dispatch,
                             &(struct mt_stop){ticket, MT_OUTCOME_INTERRUPTED, SIGUSR1, grace_us,
                                               MT_CHECKPOINT_REASON " because the run is ending"});
    }
}

static void drain(struct mt_shutdown *shutdown, enum mt_stop_reason reason, int64_t now_us) {
    const struct mt_run_options *options = shutdown->run->options;
    int64_t end_us = mt_allocation_deadlines(shutdown->allocation)->end_us;
    shutdown->is_draining = true;
    mt_sched_stop(shutdown->run->sched, reason);
    mt_console_say(shutdown->console, "%s: starting nothing new",
                   reason == MT_STOP_WALLTIME ? "the allocation is about to end"
                                              : "received SIGUSR1");
    ask_for_checkpoints(shutdown, MT_NONE,
                        end_us == MT_NEVER ? MT_MAX(options->kill_grace_us, options->drain_us)
                                           : end_us - now_us);
}

/* Shortens the kill grace so that results can still arrive before `end_us`. */
static int64_t grace_before(const struct mt_shutdown *shutdown, int64_t end_us, int64_t now_us) {
    int64_t left_us = end_us - now_us - LAST_RESULTS_US / 4;
    return MT_MAX(MT_MIN(shutdown->run->options->kill_grace_us, left_us), 0);
}

static void stop_agent(const struct mt_shutdown *shutdown, const struct mt_peer *peer,
                       int64_t grace_us, const char *cause) {
    char *reason = mt_format("interrupted: %s", cause);
    mt_put_stop_request(
        mt_to_peer(shutdown->roster, peer, MT_MSG_STOP),
        &(struct mt_stop){{.booking = MT_NONE}, MT_OUTCOME_INTERRUPTED, SIGTERM, grace_us, reason});
    free(reason);
}

/* The launcher may follow up with SIGKILL within a second, so the stop is recorded first. */
static void interrupt(struct mt_shutdown *shutdown, enum mt_stop_reason reason, const char *cause,
                      int64_t now_us) {
    int64_t grace_us =
        grace_before(shutdown, mt_allocation_deadlines(shutdown->allocation)->end_us, now_us);
    shutdown->is_draining = true;
    shutdown->reason = reason;
    shutdown->give_up_at_us = now_us + grace_us + LAST_RESULTS_US;
    mt_sched_stop(shutdown->run->sched, reason);
    mt_shutdown_record(shutdown, reason);
    size_t running = mt_sched_live_bookings(shutdown->run->sched)->count;
    mt_console_say(shutdown->console, "%s: stopping %zu running task%s", cause, running,
                   mt_plural(running));
    MT_EACH (peer, shutdown->roster->by_agent)
        stop_agent(shutdown, *peer, grace_us, cause);
}

static void follow_allocation(struct mt_shutdown *shutdown, int64_t now_us) {
    const struct mt_run_context *run = shutdown->run;
    const struct mt_deadlines *deadlines = mt_allocation_deadlines(shutdown->allocation);
    bool has_moved = mt_allocation_take_change(shutdown->allocation);
    if (has_moved || !shutdown->has_begun)
        mt_sched_set_deadline(run->sched, deadlines->terminate_us == MT_NEVER
                                              ? MT_NEVER
                                              : deadlines->terminate_us + run->clock_offset_us);
    shutdown->has_begun = true;
    if (has_moved && deadlines->end_us == MT_NEVER)
        mt_console_note(shutdown->console, "the allocation no longer has a time limit");
    else if (has_moved)
        mt_console_note(shutdown->console, "the allocation now ends in %s",
                        mt_show_duration(MT_MAX(deadlines->end_us - now_us, 0)).text);
}

/* Returns when the next agent's deadline is. */
static int64_t follow_departures(struct mt_shutdown *shutdown, int64_t now_us) {
    const mt_peers *agents = &shutdown->roster->by_agent;
    for (; shutdown->agents_seen < agents->count; shutdown->agents_seen++) {
        const struct mt_peer *peer = agents->at[shutdown->agents_seen];
        if (peer->end_us != MT_NEVER)
            MT_PUSH(
                shutdown->departures,
                (struct departure){
                    peer, mt_deadlines_of(shutdown->run->options, now_us, peer->end_us), false});
    }
    int64_t wake_us = MT_NEVER;
    for (size_t i = shutdown->departures.count; i-- > 0;) {
        struct departure *departure = &shutdown->departures.at[i];
        const struct mt_deadlines *deadlines = &departure->deadlines;
        if (!departure->is_draining && now_us >= deadlines->drain_us) {
            departure->is_draining = true;
            mt_pool_lose_agent(shutdown->run->pool, departure->peer->agent);
            ask_for_checkpoints(shutdown, departure->peer->agent, deadlines->end_us - now_us);
        }
        if (now_us < deadlines->terminate_us) {
            wake_us = MT_MIN(wake_us, departure->is_draining ? deadlines->terminate_us
                                                             : deadlines->drain_us);
            continue;
        }
        stop_agent(shutdown, departure->peer, grace_before(shutdown, deadlines->end_us, now_us),
                   "its agent's allocation ends");
        *departure = shutdown->departures.at[--shutdown->departures.count];
    }
    return wake_us;
}

int64_t mt_shutdown_step(struct mt_shutdown *shutdown, int64_t now_us) {
    struct mt_recorder *recorder = shutdown->run->recorder;
    /* The process may be killed at any moment now, so results go to the disk without delay. */
    if (mt_shutdown_has_interrupted(shutdown)) {
        mt_recorder_mark(recorder);
        return shutdown->give_up_at_us;
    }
    follow_allocation(shutdown, now_us);
    int64_t wake_us = mt_allocation_step(shutdown->allocation, now_us);
    const struct mt_deadlines *deadlines = mt_allocation_deadlines(shutdown->allocation);
    bool is_sure = !mt_allocation_is_in_doubt(shutdown->allocation, now_us),
         wants_drain = mt_shutdown_is_wished(shutdown, MT_WISH_DRAIN);
    if (!shutdown->is_draining && (wants_drain || (is_sure && now_us >= deadlines->drain_us)))
        drain(shutdown, wants_drain ? MT_STOP_SIGNAL : MT_STOP_WALLTIME, now_us);
    if (mt_recorder_failure(recorder))
        interrupt(shutdown, MT_STOP_IO_ERROR, "the journal cannot be written", now_us);
    else if (mt_shutdown_is_wished(shutdown, MT_WISH_CANCEL))
        interrupt(shutdown, MT_STOP_CANCELLED, "the run was cancelled", now_us);
    else if (mt_shutdown_is_wished(shutdown, MT_WISH_TERMINATE))
        interrupt(shutdown, MT_STOP_SIGNAL, "the run was told to terminate", now_us);
    else if (is_sure && now_us >= deadlines->terminate_us)
        interrupt(shutdown, MT_STOP_WALLTIME, "the allocation ends", now_us);
    if (mt_shutdown_has_interrupted(shutdown))
        return shutdown->give_up_at_us;
    if (is_sure)
        wake_us =
            MT_MIN(wake_us, shutdown->is_draining ? deadlines->terminate_us : deadlines->drain_us);
    if (now_us < shutdown->paused_until_us)
        wake_us = MT_MIN(wake_us, shutdown->paused_until_us);
    int64_t departure_us = follow_departures(shutdown, now_us);
    return MT_MIN(wake_us, departure_us);
}

bool mt_shutdown_is_in_doubt(const struct mt_shutdown *shutdown, int64_t now_us) {
    return now_us < shutdown->paused_until_us ||
           mt_allocation_is_in_doubt(shutdown->allocation, now_us);
}

bool mt_shutdown_has_interrupted(const struct mt_shutdown *shutdown) {
    return shutdown->give_up_at_us > 0;
}

enum mt_stop_reason mt_shutdown_verdict(const struct mt_shutdown *shutdown, int64_t now_us) {
    return mt_shutdown_has_interrupted(shutdown) && now_us >= shutdown->give_up_at_us
               ? shutdown->reason
               : MT_STOP_NONE;
}
