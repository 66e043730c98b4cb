/* Bulk dispatch, for a queue whose tasks end faster than rank 0 could send them one by one, though
 * each takes long: a second on a million cores, say.
 *
 * Such tasks are queued behind the running ones, so an agent can keep its results for a while
 * without a slot falling idle, and send many at once. Where a host has several agents, the first
 * starts the tasks on all of their slots. Rank 0 then exchanges a few messages a second with each
 * host, however many ranks and cores that has. */
#include "base/units.h"
#include "sched/core.h"

#define SHORTEST_RUN_US (25 * MT_MILLISECOND_US) /* shorter tasks are queued deep in any run */
#define LONGEST_HOLD_US (500 * MT_MILLISECOND_US)
#define ONE_START_US (2 * MT_MILLISECOND_US) /* generous, for a keeper to start one process */

enum { USUAL_LEAST_BOOKINGS = 256, LEAST_ENDS_PER_BOOKING_S = 4, REMEMBERED_RUNS = 256 };

/* A state is left only at half the measure at which it was entered, so that it does not flap. */
static bool reaches(double measure, double threshold, bool has_reached) {
    return measure >= (has_reached ? threshold / 2 : threshold);
}

static void review(const struct mt_sched *sched, struct mt_queue *queue) {
    const struct mt_pool *pool = sched->pool;
    double least = sched->options.bulk_from ? sched->options.bulk_from : USUAL_LEAST_BOOKINGS;
    double bookings = queue->bookings + MT_MIN((double)queue->ready,
                                               (double)pool->tally.free_slots / queue->shape.cpus);
    queue->is_bulk = reaches(bookings, least, queue->is_bulk) &&
                     reaches(queue->typical_run_us, SHORTEST_RUN_US, queue->is_bulk) &&
                     reaches(bookings * MT_SECOND_US / queue->typical_run_us,
                             least * LEAST_ENDS_PER_BOOKING_S, queue->is_bulk);
    queue->is_gathered =
        queue->is_bulk && !queue->shape.is_call && pool->agents.count > pool->cells.count &&
        reaches(queue->typical_run_us, bookings / (double)pool->cells.count * ONE_START_US,
                queue->is_gathered);
}

static bool may_be_bulk(const struct mt_sched *sched, const struct mt_queue *queue) {
    return sched->options.dispatch != MT_DISPATCH_PUSH && sched->options.max_failures == 0 &&
           queue->shape.layout == MT_LAYOUT_SINGLE && !mt_queue_has_limit(sched, queue);
}

void mt_bulk_note_end(struct mt_sched *sched, struct mt_queue *queue, int64_t run_us) {
    if (!may_be_bulk(sched, queue))
        return;
    queue->typical_samples = MT_MIN(queue->typical_samples + 1, REMEMBERED_RUNS);
    queue->typical_run_us += ((double)run_us - queue->typical_run_us) / queue->typical_samples;
    review(sched, queue);
}

/* A report shows whose slots a task used only if each of them gave one: see timeline_lanes.c. */
static void gather(const struct mt_pool *pool, struct mt_grant *grant) {
    const struct mt_agent *chosen = &pool->agents.at[grant->members.at[0].agent];
    uint32_t first = pool->cells.at[chosen->cell].agents.at[0], lenders = 0;
    MT_EACH (claim, grant->claims)
        lenders += pool->counters.at[claim->counter].kind == MT_COUNTER_SLOTS;
    if (lenders == grant->slots && pool->agents.at[first].is_usable &&
        pool->agents.at[first].speed == chosen->speed)
        grant->members.at[0].agent = first;
}

void mt_bulk_prepare_start(struct mt_sched *sched, uint32_t task) {
    struct mt_queue *queue = &sched->queues.at[mt_queue_of(sched, task)];
    if (!may_be_bulk(sched, queue) || !mt_is_steady(sched, task))
        return;
    if (queue->typical_samples == 0) {
        queue->typical_run_us = (double)MT_MAX(mt_task_estimate_us(sched, task), 0);
        review(sched, queue);
    }
    if (queue->is_gathered)
        gather(sched->pool, &sched->offer);
}

int64_t mt_sched_hold_us(const struct mt_sched *sched, uint32_t booking) {
    const struct mt_queue *queue = &sched->queues.at[sched->bookings.at[booking].queue];
    return queue->is_bulk ? MT_MIN((int64_t)queue->typical_run_us / 2, LONGEST_HOLD_US) : 0;
}
