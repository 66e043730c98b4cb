/* Tracks the work that tasks have left, in microseconds of their estimates at speed 1. Work done
 * before a preemption stays done. A policy with a weight orders tasks by what is left. */
#include "sched/core.h"

#include <math.h>

int64_t mt_work_left_us(const struct mt_sched *sched, const struct mt_booking *booking) {
    if (booking->work_us == MT_UNKNOWN_US)
        return MT_UNKNOWN_US;
    int64_t elapsed_us =
        booking->is_suspended ? 0 : MT_MAX(sched->now_us - booking->working_from_us, 0);
    return MT_MAX(
        booking->work_us - llround(fmin((double)elapsed_us * booking->speed, MT_FARTHEST_US)), 0);
}

int64_t mt_work_to_do_us(const struct mt_sched *sched, uint32_t task) {
    uint32_t kept = mt_map_get(&sched->work_left_at, task);
    return kept == MT_NONE ? mt_task_estimate_us(sched, task) : sched->work_left_us.at[kept];
}

/* The policy has ordered the definition by its own request, which is its elements' largest. */
static int64_t order_of(const struct mt_sched *sched, uint32_t task) {
    const struct mt_policy *policy = sched->options.policy;
    const struct mt_def_state *state = &sched->defs.at[sched->tasks.at[task].def];
    if (state->variety == 0)
        return state->order;
    const struct mt_def *def = mt_sched_def_of(sched, task);
    struct mt_task_request own = mt_request_of(sched->workload, def, task, MT_FIRST_STEPS);
    if (!policy->weight)
        return state->order + (policy->is_longest_first ? def->estimate_us - own.estimate_us : 0);
    if (own.estimate_us != MT_UNKNOWN_US)
        return mt_weighed_work(own.estimate_us, policy->weight(&own.shape));
    return mt_weighed_work(state->order, policy->weight(&own.shape) /
                                             policy->weight(mt_def_shape(sched->workload, def)));
}

struct mt_key mt_work_key(const struct mt_sched *sched, uint32_t task, int64_t work_us) {
    const struct mt_policy *policy = sched->options.policy;
    struct mt_key key = {-(int64_t)mt_sched_def_of(sched, task)->terms->priority,
                         order_of(sched, task), 0};
    if (policy->weight && work_us != MT_UNKNOWN_US)
        key.second = mt_weighed_work(
            work_us, policy->weight(mt_queue_shape(sched, mt_queue_of(sched, task))));
    return key;
}

struct mt_key mt_ready_key(const struct mt_sched *sched, uint32_t task, bool is_alone) {
    return mt_work_key(sched, task, is_alone ? mt_work_to_do_us(sched, task) : MT_UNKNOWN_US);
}

static int64_t restart_us(const struct mt_sched *sched, uint32_t task) {
    bool restarts = mt_map_get(&sched->work_left_at, task) != MT_NONE;
    return restarts ? mt_sched_def_of(sched, task)->terms->restart_overhead_us : 0;
}

double mt_attempt_us(const struct mt_sched *sched, uint32_t task, double time_per_work) {
    return (double)restart_us(sched, task) + (double)mt_work_to_do_us(sched, task) * time_per_work;
}

void mt_work_begin(const struct mt_sched *sched, struct mt_booking *booking) {
    double time_per_work =
        mt_time_per_work(sched->pool, mt_sched_def_of(sched, booking->task), &booking->grant);
    booking->speed = time_per_work > 0 ? 1 / time_per_work : 1;
    booking->work_us = mt_work_to_do_us(sched, booking->task);
    booking->working_from_us = sched->now_us + restart_us(sched, booking->task);
}

void mt_work_keep(struct mt_sched *sched, const struct mt_booking *booking) {
    if (mt_map_get(&sched->work_left_at, booking->task) == MT_NONE) {
        mt_map_put(&sched->work_left_at, booking->task, (uint32_t)sched->work_left_us.count);
        MT_PUSH(sched->work_left_us, 0);
    }
    sched->work_left_us.at[mt_map_get(&sched->work_left_at, booking->task)] =
        mt_work_left_us(sched, booking);
}

void mt_sched_set_work(struct mt_sched *sched, uint32_t booking, int64_t work_us, int64_t from_us) {
    sched->bookings.at[booking].work_us = work_us;
    sched->bookings.at[booking].working_from_us = from_us;
}
