/* Pull dispatch sends tasks to an agent early, to wait behind a running task of the same shape, so
 * that they need no round trip to the scheduler. That is for short tasks, and for long ones in
 * bulk: see bulk.c. Queued tasks are recalled when a slot is idle, something more urgent waits, or
 * the task ahead turns out to be long. */
#include "base/units.h"
#include "sched/core.h"

#define HORIZON_US (50 * MT_MILLISECOND_US) /* the work to keep queued behind one task */
#define STALE_US (2 * HORIZON_US)
#define LONGEST_SWEEP_PAUSE_US (250 * MT_MILLISECOND_US)

enum { DEEPEST_QUEUE = 4096, SWEEP_US_PER_BOOKING = 10, REMEMBERED_RUNS = 32 };
enum { BULK_DEPTH = 2, TYPICAL_RUNS_UNTIL_STALE = 4 };

void mt_prefetch_note_end(struct mt_sched *sched, uint32_t booking, int64_t run_us) {
    struct mt_queue *queue = &sched->queues.at[sched->bookings.at[booking].queue];
    /* Capped, so that one long task among short ones is soon forgotten. */
    double sample_us = (double)MT_MIN(MT_MAX(run_us, 1), 4 * HORIZON_US);
    queue->run_samples = MT_MIN(queue->run_samples + 1, REMEMBERED_RUNS);
    queue->mean_run_us += (sample_us - queue->mean_run_us) / queue->run_samples;
    mt_bulk_note_end(sched, queue, run_us);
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
    if (queue->is_bulk)
        return queue->ready / BULK_DEPTH >= queue->bookings ? BULK_DEPTH : 1;
    size_t by_time =
        queue->mean_run_us > 0 ? (size_t)MT_MIN(HORIZON_US / queue->mean_run_us, DEEPEST_QUEUE) : 0;
    size_t by_share = queue->ready / (2 * queue->bookings);
    size_t depth = MT_MIN(by_time, by_share);
    return sched->options.dispatch == MT_DISPATCH_PULL ? MT_MAX(depth, 1) : depth;
}

/* How long a task may run before those behind it are recalled. */
static int64_t stale_us(const struct mt_queue *queue) {
    return queue->is_bulk ? (int64_t)queue->typical_run_us * TYPICAL_RUNS_UNTIL_STALE + STALE_US
                          : STALE_US;
}

static bool may_wait_on_agent(const struct mt_sched *sched, uint32_t task,
                              const struct mt_booking *booking) {
    if (!mt_is_steady(sched, task) || sched->tasks.at[task].is_push_only)
        return false;
    int64_t estimate_us = mt_task_estimate_us(sched, task);
    if (estimate_us <= HORIZON_US)
        return true;
    bool has_deadline = sched->options.deadline_us != MT_NEVER || sched->pool->has_deadlines;
    const struct mt_queue *queue = &sched->queues.at[booking->queue];
    if (!queue->is_bulk)
        return !has_deadline && sched->options.dispatch == MT_DISPATCH_PULL;
    int64_t longest_wait_us = BULK_DEPTH * (stale_us(queue) + LONGEST_SWEEP_PAUSE_US);
    return estimate_us <= stale_us(queue) &&
           (!has_deadline || mt_expected_run_us(sched, task, &booking->grant) + longest_wait_us <=
                                 mt_time_left_us(sched, &booking->grant));
}

static bool is_stale(const struct mt_sched *sched, const struct mt_booking *booking) {
    const struct mt_queue *queue = &sched->queues.at[booking->queue];
    return (sched->options.dispatch == MT_DISPATCH_AUTO || queue->is_bulk) &&
           sched->now_us - booking->started_us > stale_us(queue);
}

/* Whether the tasks queued here have turned out longer than expected, while tasks of another ready
 * queue wait for the slots. */
static bool has_too_many_queued(const struct mt_sched *sched, const struct mt_booking *booking) {
    const struct mt_queue *queue = &sched->queues.at[booking->queue];
    double work_us = (double)(mt_booking_queued(booking) - 1) * queue->mean_run_us;
    return work_us > (double)stale_us(queue) && sched->active.count > 0 &&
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

/* The first test spares a large pool the cache misses of the others. */
static bool is_on_usable_agents(const struct mt_pool *pool, const struct mt_grant *grant) {
    return (size_t)pool->tally.agents == pool->agents.count ||
           (pool->agents.at[grant->members.at[0].agent].is_usable &&
            pool->agents.at[grant->last.agent].is_usable);
}

/* A booking that should be with another agent is left to end, and is then made anew. */
static void refill(struct mt_sched *sched, uint32_t id) {
    struct mt_booking *booking = &sched->bookings.at[id];
    const struct mt_queue *queue = &sched->queues.at[booking->queue];
    if (!is_first_in_order(sched, booking->queue) || booking->is_recalling || booking->has_loan ||
        sched->stop_reason != MT_STOP_NONE || sched->now_us > sched->options.deadline_us ||
        would_keep_loan(sched, booking) || mt_queue_has_limit(sched, queue) ||
        !mt_is_steady(sched, booking->task) || queue->shape.layout != MT_LAYOUT_SINGLE ||
        booking->is_gathered != queue->is_gathered ||
        !is_on_usable_agents(sched->pool, &booking->grant))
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
           may_wait_on_agent(sched, queue->entries.at[0].id, booking) &&
           !would_keep_loan(sched, booking)) {
        uint32_t task = queue->entries.at[0].id;
        mt_set_phase(sched, task, MT_PHASE_QUEUED);
        mt_ready_refresh(sched, booking->queue);
        MT_PUSH(booking->queued, task);
        sched->queued_count++;
        mt_emit(sched, MT_ACTION_QUEUE, task, id);
        booking->likely_next = booking->queued.at[0];
    }
}

/* The lowest priority is tested first, since the queued task is a cache miss. */
static bool holds_up_urgent_task(const struct mt_sched *sched, const struct mt_booking *booking) {
    return sched->active.count > 0 && -sched->active.at[0].key.first > sched->lowest_priority &&
           -sched->active.at[0].key.first >
               mt_sched_def_of(sched, MT_LAST(booking->queued))->terms->priority;
}

static bool could_run_elsewhere(const struct mt_sched *sched, const struct mt_booking *booking) {
    return sched->queues.at[booking->queue].ready == 0 &&
           mt_pool_fits(sched->pool, mt_queue_shape(sched, booking->queue), MT_NOW);
}

static void sweep(struct mt_sched *sched) {
    int64_t idle_slots = sched->pool->tally.free_slots;
    for (uint32_t id = 0; id < sched->bookings.count; id++) {
        struct mt_booking *booking = &sched->bookings.at[id];
        if (booking->task == MT_NONE || booking->is_recalling)
            continue;
        if (mt_booking_queued(booking) == 0) {
            /* It began before its queue was in bulk. */
            if (sched->queues.at[booking->queue].is_bulk && !is_stale(sched, booking))
                refill(sched, id);
        } else if (sched->stop_reason != MT_STOP_NONE || is_stale(sched, booking) ||
                   has_too_many_queued(sched, booking) || holds_up_urgent_task(sched, booking) ||
                   !is_on_usable_agents(sched->pool, &booking->grant) ||
                   (idle_slots > 0 && could_run_elsewhere(sched, booking))) {
            idle_slots -= booking->grant.slots;
            booking->is_recalling = true;
            mt_emit(sched, MT_ACTION_RECALL, booking->task, id);
        }
    }
}

int64_t mt_prefetch_round(struct mt_sched *sched) {
    MT_EACH (id, sched->refills) {
        sched->bookings.at[*id].wants_refill = false;
        if (sched->bookings.at[*id].task != MT_NONE)
            refill(sched, *id);
    }
    sched->refills.count = 0;
    if (sched->queued_count == 0)
        return MT_NEVER;
    /* A sweep visits every booking, so sweeps are spaced in proportion. */
    int64_t pause_us =
        MT_MIN((int64_t)sched->bookings.count * SWEEP_US_PER_BOOKING, LONGEST_SWEEP_PAUSE_US);
    if (sched->now_us < sched->last_sweep_us + pause_us)
        return sched->last_sweep_us + MT_MAX(pause_us, 5 * MT_MILLISECOND_US);
    sched->last_sweep_us = sched->now_us;
    sweep(sched);
    return sched->now_us + HORIZON_US;
}
