/* What the tasks really did, as their keepers saw it, and what the run promises about that:
 *
 * - A task never runs twice at once, nor before what it waits for has succeeded.
 * - The journal calls a task succeeded only if it has. Such a task never runs again, unless it
 *   came after a failure.
 * - All of that holds across handovers too.
 * - A submission or a cancellation that was answered outlives any kill.
 * - The exit status says what the journal says, and a calm session finishes everything. */
#include "journal/history.h"
#include "model/extras.h"
#include "os/files.h"
#include "rank0/hub.h"
#include "rundir/run_dir.h"
#include "simulation.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define JOURNAL RUN_DIR "/journal"

struct fate {
    uint32_t session, term, attempt;    /* of the last attempt that began */
    uint32_t width, running, succeeded; /* its processes */
    enum mt_state recorded;             /* when the last session ended */
    bool was_cancelled;
};

enum { MOST_TERMS = 32 };

/* What one leader of the session works with. */
struct core {
    const struct mt_workload *workload;
    const struct mt_sched *sched;
};

static struct truth {
    struct core cores[MOST_TERMS];
    uint32_t terms;
    bool expects_core;
    struct fate fates[MOST_TASKS];
    uint32_t session, granted_tasks;
    const struct mt_workload *workload;
    const struct mt_pool *pool;
    const struct mt_sched *sched;
    bool has_made_round, has_changed, has_put_off_failure;
    off_t synced_bytes; /* of the journal; -1 if this session has not synced it */
} truth;

/* The linker sends the product's calls to the `watched` functions. */
#define WATCH(name)                                                                                \
    __typeof__(name) real_##name __asm__("__real_" #name), watched_##name __asm__("__wrap_" #name)
WATCH(mt_sched_create);
WATCH(mt_sched_round);
WATCH(mt_sched_verdict);
WATCH(mt_sched_adopt);
WATCH(fdatasync);

void truth_reset(void) {
    truth = (struct truth){0};
}

void truth_begin_session(void) {
    truth.session++;
    truth.has_made_round = false;
    truth.expects_core = true;
    truth.terms = 0;
    truth.synced_bytes = -1;
}

const struct mt_workload *truth_workload(void) {
    return truth.has_made_round ? truth.workload : NULL;
}

/* Returns the term of the leader that sent the order, and gives the ticket that leader's task
 * number. Without submitters, every leader numbers the tasks alike. */
static uint32_t read_ticket(struct mt_ticket *ticket) {
    uint32_t term = 0;
    while (ticket->task - mt_ticket_offset(term) >= truth.cores[term].workload->task_count)
        expect(++term < truth.terms, "no leader knows task %u", ticket->task);
    ticket->task -= mt_ticket_offset(term);
    return term;
}

struct mt_task_request truth_request(struct mt_ticket ticket) {
    const struct core *core = &truth.cores[read_ticket(&ticket)];
    return mt_sched_request(core->sched, ticket.task);
}

static bool has_succeeded(uint32_t task) {
    const struct fate *fate = &truth.fates[task];
    return fate->succeeded > 0 && fate->succeeded == fate->width;
}

/* Every join here is on the half of its product in which an element lies. */
static bool is_awaited(const struct core *core, const struct mt_edge *edge, uint32_t position,
                       uint32_t task) {
    const struct mt_def *from = &core->workload->defs.at[edge->from],
                        *to = &core->workload->defs.at[edge->to];
    if (edge->join)
        return 2 * position / to->task_count == 2 * (task - from->first_task) / from->task_count;
    uint32_t only = edge->kind == MT_AFTER_EACH ? from->first_task + position : edge->from_task;
    return only == MT_NONE || task == only;
}

/* `position` is the waiting element's; every array here is numbered from 1. */
static void expect_dependencies_met(const struct core *core, const struct mt_def *def,
                                    uint32_t position) {
    for (uint32_t i = 0; i < def->edge_count; i++) {
        const struct mt_edge *edge = &core->workload->edges.at[def->first_edge + i];
        const struct mt_def *from = &core->workload->defs.at[edge->from];
        if (edge->kind == MT_AFTER_EACH && def->task_count == 0)
            continue;
        if (edge->kind == MT_AFTER && from->task_count == 0)
            expect_dependencies_met(core, from, 0);
        for (uint32_t task = from->first_task; task < from->first_task + from->task_count; task++)
            expect(!is_awaited(core, edge, position, task) || has_succeeded(task) ||
                       (edge->kind == MT_AFTER_ANY &&
                        mt_sched_task(core->sched, task).state > MT_SUCCEEDED),
                   "%s began before %s had ended", def->id, edge->name);
    }
}

void truth_process_starts(struct mt_ticket ticket) {
    if (scenario.has_submitters) {
        truth.has_changed = true;
        submitters_process_starts(mt_sched_def_of(truth.sched, ticket.task), ticket);
        return;
    }
    uint32_t term = read_ticket(&ticket);
    const struct core *core = &truth.cores[term];
    struct fate *fate = &truth.fates[ticket.task];
    const struct mt_def *def = mt_sched_def_of(core->sched, ticket.task);
    bool is_whole = mt_def_shape(core->workload, def)->layout == MT_LAYOUT_SINGLE;
    if (is_whole || fate->session != truth.session || fate->term != term ||
        fate->attempt != ticket.attempt) {
        expect(fate->running == 0, "task %u runs twice at once", ticket.task);
        expect(fate->recorded != MT_SUCCEEDED, "task %u had succeeded", ticket.task);
        expect(fate->recorded != MT_CANCELLED, "task %u was cancelled", ticket.task);
        expect_dependencies_met(core, def, ticket.task - def->first_task);
        fate->session = truth.session;
        fate->term = term;
        fate->width = mt_sched_request(core->sched, ticket.task).shape.width;
        fate->attempt = ticket.attempt;
        fate->succeeded = 0;
        tally->attempts++;
        struct mt_exceeded exceeded = mt_sched_exceeded(core->sched, ticket.task);
        tally->attempts_with_more_memory += exceeded.memory_bytes > 0;
        tally->attempts_with_more_time += exceeded.time_us > 0;
        tally->attempts_on_several_agents += !is_whole;
    }
    fate->running++;
    truth.has_changed = true;
}

void truth_process_ends(struct mt_ticket ticket) {
    if (scenario.has_submitters) {
        truth.has_changed = true;
        submitters_process_ends(mt_sched_def_of(truth.sched, ticket.task), ticket);
        return;
    }
    read_ticket(&ticket);
    truth.fates[ticket.task].running--;
    truth.has_changed = true;
}

void truth_process_succeeded(struct mt_ticket ticket) {
    if (scenario.has_submitters) {
        truth.has_changed = true;
        submitters_process_succeeded(mt_sched_def_of(truth.sched, ticket.task), ticket);
        return;
    }
    uint32_t term = read_ticket(&ticket);
    struct fate *fate = &truth.fates[ticket.task];
    fate->succeeded += fate->term == term && fate->attempt == ticket.attempt;
}

void truth_submission_granted(void) {
    tally->submissions++;
    truth.granted_tasks = truth.workload->task_count;
}

void truth_cancel_granted(uint32_t task) {
    bool is_cancelled = mt_sched_is_cancelled(truth.sched, task);
    tally->cancellations += is_cancelled;
    truth.fates[task].was_cancelled |= is_cancelled;
}

struct mt_sched *watched_mt_sched_create(const struct mt_workload *workload, struct mt_pool *pool,
                                         const struct mt_sched_options *options) {
    struct mt_sched *sched = real_mt_sched_create(workload, pool, options);
    /* A policy that plans makes cores of its own later. */
    if (truth.expects_core) {
        truth.expects_core = false;
        truth.cores[truth.terms++] = (struct core){workload, sched};
        truth.workload = workload;
        truth.pool = pool;
        truth.sched = sched;
    }
    return sched;
}

uint32_t watched_mt_sched_adopt(struct mt_sched *sched, int64_t now_us,
                                const struct mt_adopted *attempt) {
    tally->attempts_adopted++;
    truth.has_changed = true;
    return real_mt_sched_adopt(sched, now_us, attempt);
}

void truth_change_leader(void) {
    struct mt_error error;
    struct mt_history *history = mt_history_open(RUN_DIR, false, &error);
    expect(history, "%s", error.text);
    for (uint32_t task = 0; task < history->task_count; task++)
        if (mt_history_state(history, task) == MT_SUCCEEDED)
            truth.fates[task].recorded = MT_SUCCEEDED;
    mt_history_destroy(history);
    truth.expects_core = true;
    truth.synced_bytes = -1;
}

int64_t watched_mt_sched_round(struct mt_sched *sched, int64_t now_us) {
    int64_t wake_us = real_mt_sched_round(sched, now_us);
    truth.has_made_round |= sched == truth.sched;
    if (sched != truth.sched || !truth.has_changed)
        return wake_us;
    truth.has_changed = false;
    struct mt_error error;
    expect(mt_sched_check(sched, &error), "%s", error.text);
    uint32_t suspects = 0;
    MT_EACH (booking, *mt_sched_live_bookings(sched))
        suspects += mt_sched_task(sched, mt_sched_booking(sched, *booking)->task).is_suspect;
    expect(suspects <= 1, "%u suspects run together", suspects);
    return wake_us;
}

enum mt_stop_reason watched_mt_sched_verdict(const struct mt_sched *sched) {
    enum mt_stop_reason verdict = real_mt_sched_verdict(sched);
    if (verdict == MT_STOP_NONE || sched != truth.sched)
        return verdict;
    expect(!mt_sched_has_doubts(sched), "the run ends with failures in doubt");
    bool any_misfit = false;
    for (uint32_t task = 0; task < truth.workload->task_count; task++) {
        struct mt_past past = mt_sched_task(sched, task);
        const struct mt_def *def = mt_sched_def_of(sched, task);
        expect(verdict != MT_STOP_DONE || mt_state_is_final(past.state), "task %u is left", task);
        expect(past.state != MT_FAILED || mt_def_flaw(def) || past.failures > def->terms->retries ||
                   past.crashes >= def->terms->crash_limit,
               "task %u failed with retries left", task);
        struct mt_shape shape = mt_sched_request(sched, task).shape;
        any_misfit |= past.state == MT_WAITING && !mt_pool_fits(truth.pool, &shape, MT_WHEN_EMPTY);
    }
    expect(verdict != MT_STOP_UNPLACEABLE || any_misfit, "called unplaceable, but all fits");
    return verdict;
}

/* No file but the journal is synced here. */
int watched_fdatasync(int fd) {
    struct stat status;
    expect(fstat(fd, &status) == 0, "a closed file was synced");
    if (mt_is_file_at(fd, JOURNAL) || mt_is_file_at(fd, JOURNAL ".new"))
        truth.synced_bytes = status.st_size;
    return 0;
}

void truth_cut_journal(void) {
    struct stat status;
    if (truth.synced_bytes < 0 || stat(JOURNAL, &status) != 0)
        return;
    off_t lost_bytes = below((uint64_t)(status.st_size - truth.synced_bytes) + 1);
    expect(truncate(JOURNAL, status.st_size - lost_bytes) == 0, "cannot cut the journal");
    tally->journals_cut += lost_bytes > 0;
}

/* What comes after_any a failure runs again when the failed task does, and so does all after that.
 */
static void release_followers_of_failures(const struct mt_history *history) {
    bool is_redone[MOST_TASKS] = {0};
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        MT_EACH (edge, history->edges) {
            const struct mt_def_record *from = &mt_history_def(history, edge->from)->record;
            bool follows = is_redone[edge->from];
            for (uint32_t i = 0; edge->kind == MT_AFTER_ANY && i < MT_MAX(from->task_count, 1); i++)
                follows |= from->task_count == 0 ||
                           mt_history_state(history, from->first_task + i) != MT_SUCCEEDED;
            has_grown |= follows && !is_redone[edge->to];
            is_redone[edge->to] |= follows;
        }
    }
    for (uint32_t task = 0; task < history->task_count; task++)
        if (truth.fates[task].recorded == MT_SUCCEEDED &&
            is_redone[mt_history_def_of(history, task)->record.def])
            truth.fates[task].recorded = MT_WAITING;
}

bool truth_put_off_a_failure(void) {
    return truth.has_put_off_failure;
}

void truth_end_session(int status) {
    struct mt_error error;
    struct mt_history *history = mt_history_open(RUN_DIR, true, &error);
    expect(history, "%s", error.text);
    expect(status != MT_EXIT_USAGE, "the run was refused");
    MT_EACH (job, history->jobs)
        tally->jobs_idle += job->session == history->last_session && job->end == MT_LEFT_IDLE;
    /* The last leader has left the run to a job that did not take it over, or came too late to. */
    if (status == MT_EXIT_UNFINISHED &&
        (history->stop.reason == MT_STOP_NONE || truth.expects_core))
        status = -1;
    expect(history->task_count >= truth.granted_tasks, "a submission was lost");
    uint32_t counts[MT_STATE_COUNT] = {0};
    /* Only one calm session may do that, since it finishes the rest. */
    bool may_put_off = scenario.is_calm && !truth.has_put_off_failure;
    truth.has_put_off_failure = false;
    for (uint32_t task = 0; may_put_off && task < history->task_count; task++)
        truth.has_put_off_failure |= mt_history_state(history, task) == MT_FAILED &&
                                     mt_history_task(history, task).session < history->last_session;
    if (scenario.has_submitters) {
        submitters_end_session(history);
        mt_history_count(history, counts);
    }
    for (uint32_t task = 0; !scenario.has_submitters && task < history->task_count; task++) {
        struct fate *fate = &truth.fates[task];
        enum mt_state state = mt_history_state(history, task);
        expect(state != MT_SUCCEEDED || fate->recorded == MT_SUCCEEDED || has_succeeded(task),
               "task %u is recorded as succeeded, and has not", task);
        expect(fate->recorded != MT_SUCCEEDED || state == MT_SUCCEEDED,
               "the success of task %u was lost", task);
        expect(!fate->was_cancelled || state == MT_CANCELLED, "task %u is no longer cancelled",
               task);
        expect(!scenario.is_calm || state == MT_SUCCEEDED || truth.has_put_off_failure ||
                   (scenario.may_cancel && state >= MT_SKIPPED),
               "task %u is left %s by a calm session", task, mt_state_name(state));
        fate->recorded = state;
        counts[state]++;
    }
    release_followers_of_failures(history);
    /* A run that could not end a cancelled task is unfinished, whatever the journal says of it. */
    counts[MT_RUNNING] += truth.has_made_round ? mt_sched_counts(truth.sched)[MT_RUNNING] : 0;
    expect(status < 0 || !truth.has_made_round || status == (int)mt_exit_for(counts, 0),
           "the run exits with %d, and its journal says %d", status, mt_exit_for(counts, 0));
    expect(status != MT_EXIT_OK || truth.has_made_round, "exit 0 without a run");
    mt_history_destroy(history);
}
