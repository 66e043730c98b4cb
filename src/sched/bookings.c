/* Starts and ends attempts. Each attempt runs on a booking, and its outcome decides whether the
 * task has ended or is tried again. */
#include "sched/core.h"

#include <math.h>
#include <string.h>

double mt_time_per_work(const struct mt_pool *pool, const struct mt_def *def,
                        const struct mt_grant *grant) {
    double slowest = 0;
    MT_EACH (member, grant->members) {
        double by_host =
            def->estimate_us > 0
                ? (double)mt_def_estimate_on(def, mt_agent_host_name(pool, member->agent)) /
                      (double)def->estimate_us
                : 1;
        slowest = fmax(slowest, by_host / pool->agents.at[member->agent].speed);
    }
    return slowest;
}

int64_t mt_expected_run_us(const struct mt_sched *sched, uint32_t task,
                           const struct mt_grant *grant) {
    const struct mt_def *def = mt_sched_def_of(sched, task);
    return def->estimate_us == MT_UNKNOWN_US
               ? MT_UNKNOWN_US
               : llround(mt_attempt_us(sched, task, mt_time_per_work(sched->pool, def, grant)));
}

static void begin_attempt(struct mt_sched *sched, uint32_t id, uint32_t task) {
    struct mt_booking *booking = &sched->bookings.at[id];
    int64_t run_us = mt_expected_run_us(sched, task, &booking->grant);
    booking->task = task;
    booking->started_us = sched->now_us;
    booking->expected_run_us = run_us;
    booking->expected_end_us = run_us == MT_UNKNOWN_US ? MT_NEVER : sched->now_us + run_us;
    booking->sequence = sched->slots_started;
    sched->slots_started += booking->grant.slots;
    sched->queues.at[booking->queue].served_at = sched->slots_started;
    sched->tasks.at[task].attempts++;
    mt_set_phase(sched, task, MT_PHASE_RUNNING);
    mt_prefetch_note_start(sched, id);
    mt_preempt_note_start(sched, booking);
    if (sched->tasks.at[task].is_cancelled)
        mt_emit(sched, MT_ACTION_STOP, task, id);
}

static void count_booking(struct mt_sched *sched, uint32_t queue, int change) {
    struct mt_family *family = mt_family_of(sched, queue);
    sched->queues.at[queue].bookings += (uint32_t)change;
    if (family)
        family->bookings += (uint32_t)change;
}

static mt_ids *bookings_beside(struct mt_sched *sched, const struct mt_grant *grant) {
    size_t place = grant->members.count == 1 ? grant->members.at[0].agent + 1 : 0;
    while (sched->bookings_by_agent.count <= place)
        MT_PUSH(sched->bookings_by_agent, (mt_ids){0});
    return &sched->bookings_by_agent.at[place];
}

void mt_booking_start(struct mt_sched *sched, uint32_t task) {
    if (sched->free_bookings.count == 0) {
        MT_PUSH(sched->free_bookings, (uint32_t)sched->bookings.count);
        MT_PUSH(sched->bookings, (struct mt_booking){0});
    }
    uint32_t id = sched->free_bookings.at[--sched->free_bookings.count];
    struct mt_booking *booking = &sched->bookings.at[id];
    struct mt_grant empty = booking->grant;
    booking->grant = sched->offer;
    sched->offer = empty;
    booking->queue = mt_queue_of(sched, task);
    booking->live_index = (uint32_t)sched->live.count;
    MT_PUSH(sched->live, id);
    mt_ids *beside = bookings_beside(sched, &booking->grant);
    booking->agent_index = (uint32_t)beside->count;
    MT_PUSH(*beside, id);
    struct mt_queue *queue = &sched->queues.at[booking->queue];
    count_booking(sched, booking->queue, 1);
    booking->host = booking->grant.members.count == 1
                        ? sched->pool->agents.at[booking->grant.members.at[0].agent].host
                        : MT_NONE;
    booking->is_gathered = queue->is_gathered;
    queue->is_starved = false;
    queue->is_blocked = false;
    begin_attempt(sched, id, task);
    mt_ready_refresh(sched, booking->queue);
    mt_emit(sched, MT_ACTION_START, task, id);
}

static void free_booking(struct mt_sched *sched, uint32_t id) {
    struct mt_booking *booking = &sched->bookings.at[id];
    mt_ids *beside = bookings_beside(sched, &booking->grant);
    beside->at[booking->agent_index] = beside->at[--beside->count];
    sched->bookings.at[beside->at[booking->agent_index]].agent_index = booking->agent_index;
    mt_pool_undo_reserve(sched->pool, &booking->grant);
    if (booking->has_loan)
        mt_loan_end(sched, id);
    if (booking->has_lent_turn)
        mt_loan_return_turn(sched, id);
    booking->task = MT_NONE;
    uint32_t moved = sched->live.at[--sched->live.count];
    sched->live.at[booking->live_index] = moved;
    sched->bookings.at[moved].live_index = booking->live_index;
    MT_PUSH(sched->free_bookings, id);
    count_booking(sched, booking->queue, -1);
    mt_ready_refresh(sched, booking->queue);
}

static void note_dequeued(struct mt_sched *sched, struct mt_booking *booking) {
    sched->queued_count--;
    if (mt_booking_queued(booking) > 0)
        return;
    booking->queued.count = booking->next_queued = 0;
    booking->is_recalling = false;
}

bool mt_sched_task_returned(struct mt_sched *sched, uint32_t id, uint32_t task) {
    if (id >= sched->bookings.count)
        return false;
    struct mt_booking *booking = &sched->bookings.at[id];
    size_t after = booking->queued.count;
    while (after > booking->next_queued && booking->queued.at[after - 1] != task)
        after--;
    if (after == booking->next_queued)
        return false;
    memmove(booking->queued.at + after - 1, booking->queued.at + after,
            (booking->queued.count-- - after) * sizeof task);
    note_dequeued(sched, booking);
    mt_ready_add(sched, task);
    return true;
}

static enum mt_state state_after(struct mt_task *task, const struct mt_terms *terms,
                                 enum mt_outcome outcome, bool asks_for_more) {
    if (task->is_cancelled)
        return MT_CANCELLED;
    if (outcome == MT_OUTCOME_SUCCEEDED || outcome == MT_OUTCOME_FAILED)
        task->is_suspect = false;
    switch (outcome) {
    case MT_OUTCOME_SUCCEEDED:
        return MT_SUCCEEDED;
    case MT_OUTCOME_FAILED:
        return asks_for_more || task->failures++ < terms->retries ? MT_WAITING : MT_FAILED;
    case MT_OUTCOME_LOST:
        task->crashes = (uint8_t)MT_MIN(task->crashes + 1, UINT8_MAX);
        /* Near its crash limit a task becomes a suspect and runs apart from other suspects, so that
         * it does not fail for a crash that one of them caused. */
        task->is_suspect |= task->crashes + 2U >= terms->crash_limit;
        return task->crashes < terms->crash_limit ? MT_WAITING : MT_FAILED;
    case MT_OUTCOME_CANCELLED:
        return MT_CANCELLED;
    default:
        return MT_WAITING;
    }
}

/* The host that the booking's outcome says something about, or MT_NONE. */
static uint32_t watched_host(const struct mt_sched *sched, const struct mt_booking *booking) {
    bool is_watched = sched->options.watches_hosts && sched->options.max_failures == 0 &&
                      sched->pool->hosts.count > 1 &&
                      !mt_sched_def_of(sched, booking->task)->is_attached;
    return is_watched ? booking->host : MT_NONE;
}

static void apply_late_cancellation(struct mt_sched *sched, uint32_t id, enum mt_outcome outcome) {
    struct mt_task *task = &sched->tasks.at[id];
    if (task->was_cancelled_late && !task->is_cancelled && outcome != MT_OUTCOME_SUCCEEDED) {
        task->is_cancelled = true;
        mt_emit_span(sched, MT_ACTION_CANCELLED, id, MT_NONE);
    }
    task->has_ended_well = task->was_cancelled_late = false;
}

void mt_sched_settle(struct mt_sched *sched, struct mt_unsettled attempt, enum mt_outcome outcome) {
    uint32_t task = attempt.task, host = attempt.host;
    sched->unsettled_count--;
    apply_late_cancellation(sched, task, outcome);
    enum mt_state state = state_after(&sched->tasks.at[task], mt_sched_def_of(sched, task)->terms,
                                      outcome, attempt.asks_for_more);
    if (task == sched->suspect_out)
        mt_ready_next_suspect(sched);
    if (host != MT_NONE && state == MT_SUCCEEDED)
        mt_health_note_success(sched, task, host);
    if (host != MT_NONE && state == MT_FAILED && outcome == MT_OUTCOME_FAILED &&
        mt_health_doubts_failure(sched, task, host, attempt.run_us))
        return;
    if (state == MT_WAITING)
        mt_ready_add(sched, task);
    else
        mt_deps_finish(sched, task, state);
    if (state == MT_FAILED && ++sched->failed_this_run == sched->options.max_failures)
        mt_sched_stop(sched, MT_STOP_MAX_FAILURES);
}

void mt_sched_prefetch(const struct mt_sched *sched, uint32_t id, uint32_t task) {
    const struct mt_booking *booking = &sched->bookings.at[id];
    __builtin_prefetch(booking);
    __builtin_prefetch(&booking->grant.slots);
    if (task < sched->tasks.count)
        __builtin_prefetch(&sched->tasks.at[task]);
    __builtin_prefetch(booking->queued.at);
    __builtin_prefetch(&sched->tasks.at[booking->likely_next]);
}

bool mt_sched_is_running(const struct mt_sched *sched, uint32_t booking, uint32_t task,
                         uint32_t attempt) {
    return booking < sched->bookings.count && task != MT_NONE &&
           sched->bookings.at[booking].task == task && sched->tasks.at[task].attempts == attempt;
}

struct mt_unsettled mt_sched_vacate(struct mt_sched *sched, int64_t now_us, uint32_t id,
                                    enum mt_outcome outcome) {
    struct mt_booking *booking = &sched->bookings.at[id];
    uint32_t task = booking->task;
    if (mt_booking_queued(booking) == 0)
        mt_pool_prefetch(sched->pool, &booking->grant);
    uint32_t host = watched_host(sched, booking);
    int64_t run_us = now_us - booking->started_us;
    sched->now_us = now_us;
    mt_prefetch_note_end(sched, id, run_us);
    if (booking->is_lending)
        mt_sched_lend(sched, id, false);
    mt_preempt_note_end(sched, id, outcome);
    mt_timetable_note_end(sched, task);
    if (outcome == MT_OUTCOME_LOST && sched->options.isolates_early && !booking->is_gathered)
        sched->tasks.at[task].is_suspect |=
            mt_agent_slots(sched->pool, booking->grant.members.at[0].agent)->capacity <=
            MT_MOST_ISOLATED;
    while (outcome == MT_OUTCOME_LOST && mt_booking_queued(booking) > 0) {
        sched->tasks.at[MT_LAST(booking->queued)].is_push_only = true;
        mt_sched_task_returned(sched, id, MT_LAST(booking->queued));
    }
    if (mt_booking_queued(booking) > 0) {
        begin_attempt(sched, id, booking->queued.at[booking->next_queued++]);
        note_dequeued(sched, booking);
    } else {
        free_booking(sched, id);
    }
    sched->unsettled_count++;
    sched->tasks.at[task].has_ended_well = outcome == MT_OUTCOME_SUCCEEDED;
    return (struct mt_unsettled){task, host, run_us, false};
}

void mt_sched_task_ended(struct mt_sched *sched, int64_t now_us, uint32_t booking,
                         enum mt_outcome outcome) {
    mt_sched_settle(sched, mt_sched_vacate(sched, now_us, booking, outcome), outcome);
}

static void orphan_among(struct mt_sched *sched, size_t place, uint32_t agent) {
    if (place >= sched->bookings_by_agent.count)
        return;
    MT_EACH (id, sched->bookings_by_agent.at[place]) {
        const struct mt_booking *booking = &sched->bookings.at[*id];
        MT_EACH (member, booking->grant.members)
            if (member->agent == agent)
                mt_emit(sched, MT_ACTION_ORPHANED, booking->task, *id);
    }
}

void mt_sched_agent_lost(struct mt_sched *sched, uint32_t agent) {
    mt_pool_lose_agent(sched->pool, agent);
    orphan_among(sched, 0, agent);
    orphan_among(sched, agent + 1, agent);
}
