#include "rank0/shutdown.h"

#include "base/units.h"

#include <signal.h>

#define LAST_RESULTS_US (2 * MT_SECOND_US) /* for results to arrive after SIGKILL */
/* When one agent is signalled, the rest often follow, so nothing is started for this long. */
#define LEAVING_PAUSE_US (250 * MT_MILLISECOND_US)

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
    enum mt_departure cause;  /* for which this job ends */
    bool is_alone_in_leaving; /* the other jobs go on */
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
    if (!peer->job->is_own)
        return;
    shutdown->paused_until_us = mt_now_us() + LEAVING_PAUSE_US;
    shutdown->any_agent_was_signalled = true;
    if (!mt_job_has_usable_agents(shutdown->run, peer->job))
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

static void ask_for_checkpoints(const struct mt_shutdown *shutdown, const struct mt_job *job) {
    const struct mt_run_context *run = shutdown->run;
    int64_t end_us = job->news.end_us;
    int64_t grace_us = end_us == MT_NEVER
                           ? MT_MAX(run->options->kill_grace_us, run->options->drain_us)
                           : end_us - mt_now_us();
    MT_EACH (booking, *mt_sched_live_bookings(run->sched)) {
        struct mt_ticket ticket = mt_ticket_of(run, *booking);
        if (mt_sched_def_of(run->sched, ticket.task)->terms->preempt == MT_PREEMPT_CHECKPOINT &&
            mt_job_takes_part(run, shutdown->roster, job, *booking))
            mt_dispatch_stop(shutdown->dispatch,
                             &(struct mt_stop){ticket, MT_OUTCOME_INTERRUPTED, SIGUSR1, grace_us,
                                               MT_CHECKPOINT_REASON " because the run is ending"});
    }
}

void mt_shutdown_drain_job(const struct mt_shutdown *shutdown, struct mt_job *job) {
    mt_job_drain(shutdown->run, job);
    if (job->news.course == MT_JOB_DRAINS)
        ask_for_checkpoints(shutdown, job);
}

bool mt_shutdown_job_is_at_rest(const struct mt_shutdown *shutdown, const struct mt_job *job) {
    return !mt_job_has_bookings(shutdown->run, shutdown->roster, job) &&
           !mt_settling_concerns(mt_attempt_log_settling(shutdown->log), job->record.first_rank,
                                 job->record.ranks);
}

static enum mt_stop_reason reason_for(enum mt_departure cause) {
    return cause == MT_LEFT_ON_SIGNAL ? MT_STOP_SIGNAL
           : cause == MT_LEFT_LOST    ? MT_STOP_AGENTS_LOST
                                      : MT_STOP_WALLTIME;
}

void mt_shutdown_leave(struct mt_shutdown *shutdown, enum mt_departure cause) {
    if (shutdown->cause == MT_NOT_LEFT)
        shutdown->cause = cause;
    shutdown->is_alone_in_leaving = true;
    mt_sched_go_on(shutdown->run->sched, reason_for(shutdown->cause));
    mt_job_drain(shutdown->run, shutdown->run->hub->own);
}

enum mt_departure mt_shutdown_cause(const struct mt_shutdown *shutdown) {
    return shutdown->cause;
}

static void drain(struct mt_shutdown *shutdown, enum mt_departure cause) {
    shutdown->is_draining = true;
    shutdown->cause = cause;
    if (shutdown->run->hub->others == 0)
        mt_sched_stop(shutdown->run->sched, reason_for(cause));
    mt_console_say(shutdown->console, "%s: starting nothing new%s",
                   cause == MT_LEFT_AT_DEADLINE ? "the allocation is about to end"
                                                : "received SIGUSR1",
                   shutdown->run->hub->others > 0 ? " in this job" : "");
    ask_for_checkpoints(shutdown, shutdown->run->hub->own);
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
    struct mt_hub *hub = shutdown->run->hub;
    int64_t grace_us = mt_grace_before(shutdown->run->options, hub->own->news.end_us, now_us);
    shutdown->is_draining = true;
    shutdown->reason = reason;
    shutdown->give_up_at_us = now_us + grace_us + LAST_RESULTS_US;
    shutdown->is_alone_in_leaving = false;
    bool concerns_job = reason == MT_STOP_SIGNAL || reason == MT_STOP_WALLTIME;
    if (concerns_job && shutdown->cause == MT_NOT_LEFT)
        shutdown->cause = reason == MT_STOP_SIGNAL ? MT_LEFT_ON_SIGNAL : MT_LEFT_AT_DEADLINE;
    if (concerns_job && hub->others > 0) {
        mt_shutdown_leave(shutdown, shutdown->cause);
        mt_console_say(shutdown->console, "%s: stopping this job's tasks",
                       reason == MT_STOP_SIGNAL ? "this job was told to terminate" : cause);
        MT_EACH (peer, hub->own->peers)
            stop_agent(shutdown, *peer, grace_us, cause);
        return;
    }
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
    if (has_moved || !shutdown->has_begun) {
        run->hub->own->news.terminate_us = deadlines->terminate_us;
        run->hub->own->news.end_us = deadlines->end_us;
        mt_hub_set_deadlines(run);
    }
    shutdown->has_begun = true;
    if (has_moved && deadlines->end_us == MT_NEVER)
        mt_console_note(shutdown->console, "the allocation no longer has a time limit");
    else if (has_moved)
        mt_console_note(shutdown->console, "the allocation now ends in %s",
                        mt_show_duration(MT_MAX(deadlines->end_us - now_us, 0)).text);
}

int64_t mt_shutdown_step(struct mt_shutdown *shutdown, int64_t now_us) {
    struct mt_recorder *recorder = shutdown->run->recorder;
    const struct mt_hub *hub = shutdown->run->hub;
    if (mt_shutdown_has_interrupted(shutdown) && shutdown->is_alone_in_leaving &&
        mt_shutdown_is_wished(shutdown, MT_WISH_CANCEL))
        interrupt(shutdown, MT_STOP_CANCELLED, "the run was cancelled", now_us);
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
    /* After a handover, this job's tasks must be known before they can be told to checkpoint. */
    bool knows_tasks = hub->own->stage == MT_JOB_WORKING && !hub->own->owes_all_clear;
    if (!shutdown->is_draining && knows_tasks &&
        (wants_drain || (is_sure && now_us >= deadlines->drain_us)))
        drain(shutdown, wants_drain ? MT_LEFT_ON_SIGNAL : MT_LEFT_AT_DEADLINE);
    if (shutdown->is_draining && !shutdown->is_alone_in_leaving && hub->others > 0)
        mt_shutdown_leave(shutdown, shutdown->cause);
    if (mt_recorder_failure(recorder))
        interrupt(shutdown, MT_STOP_IO_ERROR, "the journal cannot be written", now_us);
    else if (mt_shutdown_is_wished(shutdown, MT_WISH_GIVE_UP))
        interrupt(shutdown, MT_STOP_IO_ERROR, "a shared file cannot be corrected", now_us);
    else if (mt_shutdown_is_wished(shutdown, MT_WISH_CANCEL))
        interrupt(shutdown, MT_STOP_CANCELLED, "the run was cancelled", now_us);
    else if (mt_shutdown_is_wished(shutdown, MT_WISH_TERMINATE))
        interrupt(shutdown, MT_STOP_SIGNAL, "the run was told to terminate", now_us);
    else if (is_sure && now_us >= deadlines->terminate_us)
        interrupt(shutdown, MT_STOP_WALLTIME, "the allocation ends", now_us);
    if (mt_shutdown_has_interrupted(shutdown))
        return shutdown->give_up_at_us;
    if (is_sure)
        wake_us = MT_MIN(wake_us, shutdown->is_draining || !knows_tasks ? deadlines->terminate_us
                                                                        : deadlines->drain_us);
    if (now_us < shutdown->paused_until_us)
        wake_us = MT_MIN(wake_us, shutdown->paused_until_us);
    return wake_us;
}

bool mt_shutdown_is_in_doubt(const struct mt_shutdown *shutdown, int64_t now_us) {
    return now_us < shutdown->paused_until_us ||
           mt_allocation_is_in_doubt(shutdown->allocation, now_us);
}

bool mt_shutdown_has_interrupted(const struct mt_shutdown *shutdown) {
    return shutdown->give_up_at_us > 0;
}

/* A job that is stopping never takes over, so its last results count only if this leader waits. */
static bool awaits_last_results(const struct mt_shutdown *shutdown) {
    MT_EACH (job, shutdown->run->hub->jobs)
        if (!(*job)->is_own && (*job)->channel && (*job)->news.course == MT_JOB_STOPS)
            return true;
    return false;
}

enum mt_stop_reason mt_shutdown_verdict(const struct mt_shutdown *shutdown,
                                        enum mt_stop_reason of_core, int64_t now_us) {
    bool is_leaving = shutdown->is_alone_in_leaving;
    /* That no host is left for the tasks is then only a result of the leaving. */
    bool lacks_hosts = of_core == MT_STOP_AGENTS_LOST || of_core == MT_STOP_UNPLACEABLE;
    if (of_core != MT_STOP_NONE && !(is_leaving && lacks_hosts))
        return of_core;
    if (is_leaving && mt_shutdown_job_is_at_rest(shutdown, shutdown->run->hub->own) &&
        !awaits_last_results(shutdown))
        return reason_for(shutdown->cause);
    return mt_shutdown_has_interrupted(shutdown) && now_us >= shutdown->give_up_at_us
               ? shutdown->reason
               : MT_STOP_NONE;
}
