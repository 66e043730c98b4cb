/* Pull dispatch sends tasks to an agent early, to wait behind a running task of the same shape, so
 * that short tasks need no round trip to the scheduler. Queued tasks are recalled when a slot is
 * idle, something more urgent waits, or the task ahead turns out to be long. */
#include "base/units.h"
#include "sched/core.h"

#define HORIZON_US (50 * MT_MILLISECOND_US) /* the work to keep queued behind one task */
#define STALE_US (2 * HORIZON_US)

enum { DEEPEST_QUEUE = 4096, SWEEP_US_PER_BOOKING = 10, REMEMBERED_RUNS = 32 };

void mt_prefetch_note_end(struct mt_sched *sched, uint32_t booking, int64_t run_us) {
    struct mt_queue *queue = &sched->queues.at[sched->bookings.at[booking].queue];
    /* Capped, so that one long task among short ones is soon forgotten. */
    double sample_us = (double)MT_MIN(MT_MAX(run_us, 1), 4 * HORIZON_US);
    queue->run_samples = MT_MIN(queue->run_samples + 1, REMEMBERED_RUNS);
    queue->mean_run_us += (sample_us - queue->mean_run_us) / queue->run_samples;
}

void mt_prefetch_note_start(struct mt_sched *sched, uint32_t booking) {
    /* A queued task cannot be held back in time for --max-failures. */
    if (sched->options.dispatch == MT_DISPATCH_PUSH || sched->options.max_failures > 0 ||
        sched->bookings.at[booking].wants_refill)
        return;
    sched->bookings.at[booking].wants_refill = true;
    MT_PUSH(sched->refills, booking);
}

static size_t depth_for(const struct mt_sched *sched, const struct mt_queue *queue) {
    size_t by_time =
        queue->mean_run_us > 0 ? (size_t)MT_MIN(HORIZON_US / queue->mean_run_us, DEEPEST_QUEUE) : 0;
    size_t by_share = queue->ready / (2 * queue->bookings);
    size_t depth = MT_MIN(by_time, by_share);
    return sched->options.dispatch == MT_DISPATCH_PULL ? MT_MAX(depth, 1) : depth;
}

/* Whether the task may be queued, or have others queued behind it. A suspect may not, since its
 * start must be in the journal before it runs. Nor may a task that can be preempted, since it may
 * lose its booking before it ends. */
static bool is_steady(const struct mt_sched *sched, uint32_t task) {
    return !sched->tasks.at[task].is_suspect &&
           mt_sched_def_of(sched, task)->terms->preempt == MT_PREEMPT_NEVER;
}

static bool may_wait_on_agent(const struct mt_sched *sched, uint32_t task) {
    bool is_long = mt_task_estimate_us(sched, task) > HORIZON_US;
    if (is_long && (sched->options.dispatch == MT_DISPATCH_AUTO ||
                    sched->options.deadline_us != MT_NEVER || sched->pool->has_deadlines))
        return false;
    return is_steady(sched, task) && !sched->tasks.at[task].is_push_only;
}

static bool is_stale(const struct mt_sched *sched, const struct mt_booking *booking) {
    return sched->options.dispatch == MT_DISPATCH_AUTO &&
           sched->now_us - booking->started_us > STALE_US;
}

/* Whether the tasks queued here have turned out longer than expected, while tasks of another ready
 * queue wait for the slots. */
static bool has_too_many_queued(const struct mt_sched *sched, const struct mt_booking *booking) {
    double work_us =
        (double)(mt_booking_queued(booking) - 1) * sched->queues.at[booking->queue].mean_run_us;
    return work_us > (double)STALE_US && sched->active.count > 0 &&
           sched->active.at[0].id != booking->queue;
}

static bool is_first_in_order(const struct mt_sched *sched, uint32_t queue) {
    return sched->active.count > 0 && sched->active.at[0].id == queue;
}

/* Whether the booking may be using slots that their lender needs back, or soon will. */
static bool would_keep_loan(const struct mt_sched *sched, const struct mt_booking *booking) {
    if (sched->loans.count == 0)
        return false;
    uint32_t next = sched->queues.at[booking->queue].entries.at[0].id;
    return sched->loans.count > sched->lending ||
           sched->defs.at[sched->tasks.at[next].def].order >= MT_FAVOURED_ORDER;
}

static void refill(struct mt_sched *sched, uint32_t id) {
    struct mt_booking *booking = &sched->bookings.at[id];
    const struct mt_queue *queue = &sched->queues.at[booking->queue];
    if (!is_first_in_order(sched, booking->queue) || booking->is_recalling || booking->has_loan ||
        would_keep_loan(sched, booking) ||
        mt_sched_def_of(sched, booking->task)->terms->max_parallel > 0 ||
        !is_steady(sched, booking->task) ||
        mt_queue_shape(sched, booking->queue)->layout != MT_LAYOUT_SINGLE ||
        !sched->pool->agents.at[booking->grant.members.at[0].agent].is_usable)
        return;
    size_t depth = depth_for(sched, queue);
    size_t kept = mt_booking_queued(booking);
    if (kept > depth / 2)
        return;
    for (size_t i = 0; i < kept; i++)
        booking->queued.at[i] = booking->queued.at[booking->next_queued + i];
    booking->queued.count = kept;
    booking->next_queued = 0;
    while (booking->queued.count < depth && is_first_in_order(sched, booking->queue) &&
           may_wait_on_agent(sched, queue->entries.at[0].id) && !would_keep_loan(sched, booking)) {
        uint32_t task = queue->entries.at[0].id;
        mt_set_phase(sched, task, MT_PHASE_QUEUED);
        mt_ready_refresh(sched, booking->queue);
        MT_PUSH(booking->queued, task);
        sched->queued_count++;
        mt_emit(sched, MT_ACTION_QUEUE, task, id);
    }
}

static bool holds_up_urgent_task(const struct mt_sched *sched, const struct mt_booking *booking) {
    return sched->active.count > 0 &&
           -sched->active.at[0].key.first >
               mt_sched_def_of(sched, MT_LAST(booking->queued))->terms->priority;
}

static bool could_run_elsewhere(const struct mt_sched *sched, const struct mt_booking *booking) {
    return sched->queues.at[booking->queue].ready == 0 &&
           mt_pool_fits(sched->pool, mt_queue_shape(sched, booking->queue), MT_NOW);
}

static void sweep(struct mt_sched *sched) {
    int64_t idle_slots = sched->pool->tally.free_slots;
    MT_EACH (id, sched->live) {
        struct mt_booking *booking = &sched->bookings.at[*id];
        if (mt_booking_queued(booking) == 0 || booking->is_recalling)
            continue;
        if (sched->stop_reason != MT_STOP_NONE || is_stale(sched, booking) ||
            has_too_many_queued(sched, booking) || holds_up_urgent_task(sched, booking) ||
            !sched->pool->agents.at[booking->grant.members.at[0].agent].is_usable ||
            (idle_slots > 0 && could_run_elsewhere(sched, booking))) {
            idle_slots -= booking->grant.slots;
            booking->is_recalling = true;
            mt_emit(sched, MT_ACTION_RECALL, booking->task, *id);
        }
    }
}

int64_t mt_prefetch_round(struct mt_sched *sched) {
    MT_EACH (id, sched->refills) {
        sched->bookings.at[*id].wants_refill = false;
        if (sched->bookings.at[*id].task != MT_NONE && sched->stop_reason == MT_STOP_NONE &&
            sched->now_us <= sched->options.deadline_us)
            refill(sched, *id);
    }
    sched->refills.count = 0;
    if (sched->queued_count == 0)
        return MT_NEVER;
    /* A sweep visits every booking, so sweeps are spaced in proportion. */
    int64_t pause_us = (int64_t)sched->live.count * SWEEP_US_PER_BOOKING;
    if (sched->now_us < sched->last_sweep_us + pause_us)
        return sched->last_sweep_us + MT_MAX(pause_us, 5 * MT_MILLISECOND_US);
    sched->last_sweep_us = sched->now_us;
    sweep(sched);
    return sched->options.dispatch == MT_DISPATCH_AUTO ? sched->now_us + HORIZON_US : MT_NEVER;
}
