/* Runs one round of scheduling: ready tasks start in the policy's order while there is room. A task
 * passes a blocked one only as backfill.c allows, or under a policy with a weight. */
#include "sched/core.h"

/* Bounds the search, per round, for tasks short enough to pass a blocked one. */
enum { MOST_DEFERRED = 512 };

static void reconsider_unplaceable(struct mt_sched *sched) {
    if (sched->pool_version == sched->pool->version)
        return;
    sched->pool_version = sched->pool->version;
    MT_EACH (queue, sched->unplaceable) {
        sched->queues.at[*queue].is_unplaceable = false;
        mt_ready_refresh(sched, *queue);
    }
    sched->unplaceable.count = 0;
}

/* A queue that the pool can never hold leaves the active ones, and so blocks nothing. */
static bool retire_if_unplaceable(struct mt_sched *sched, uint32_t id) {
    struct mt_queue *queue = &sched->queues.at[id];
    if (queue->placeable_in_version == sched->pool->version ||
        mt_pool_fits(sched->pool, mt_queue_shape(sched, id), MT_WHEN_EMPTY)) {
        queue->placeable_in_version = sched->pool->version;
        return false;
    }
    queue->is_unplaceable = true;
    MT_PUSH(sched->unplaceable, id);
    mt_ready_refresh(sched, id);
    return true;
}

double mt_least_run_us(const struct mt_sched *sched, uint32_t task) {
    return mt_attempt_us(
        sched, task, mt_best_host_factor(mt_sched_def_of(sched, task)) / sched->pool->top_speed);
}

bool mt_is_too_late_anywhere(const struct mt_sched *sched, uint32_t task) {
    if (sched->options.deadline_us == MT_NEVER ||
        mt_sched_def_of(sched, task)->estimate_us == MT_UNKNOWN_US ||
        sched->pool->agents.count == 0)
        return false;
    return mt_least_run_us(sched, task) > (double)(sched->options.deadline_us - sched->now_us);
}

int64_t mt_time_left_us(const struct mt_sched *sched, const struct mt_grant *grant) {
    const struct mt_pool *pool = sched->pool;
    int64_t deadline_us = sched->options.deadline_us;
    for (size_t i = 0; pool->has_deadlines && i < grant->members.count; i++)
        deadline_us =
            MT_MIN(deadline_us,
                   pool->hosts.at[pool->agents.at[grant->members.at[i].agent].host].deadline_us);
    return deadline_us - sched->now_us;
}

bool mt_ends_in_time(const struct mt_sched *sched, uint32_t task, const struct mt_grant *grant) {
    return mt_expected_run_us(sched, task, grant) <= mt_time_left_us(sched, grant);
}

/* The slot policy chose a job that ends too soon: one that lasts longer may have room as well. */
static bool offer_longer_job(struct mt_sched *sched, uint32_t task, const struct mt_shape *shape,
                             int64_t run_us) {
    if (!sched->pool->has_deadlines)
        return false;
    sched->pool->needed_until_us = sched->now_us + run_us;
    bool is_offered = mt_pool_place(sched->pool, shape, MT_NONE, &sched->offer) &&
                      (sched->hold_count == 0 || mt_backfill_try_pass(sched, task) == MT_PASSES) &&
                      mt_ends_in_time(sched, task, &sched->offer);
    sched->pool->needed_until_us = 0;
    if (!is_offered)
        mt_pool_undo_reserve(sched->pool, &sched->offer);
    return is_offered;
}

/* The slot policy chose an agent too slow for the deadline: a faster one may be free as well. */
static bool offer_faster_agent(struct mt_sched *sched, uint32_t task,
                               const struct mt_shape *shape) {
    struct mt_pool *pool = sched->pool;
    if (shape->layout != MT_LAYOUT_SINGLE || sched->hold_count > 0)
        return false;
    for (struct mt_member lead = {0}; lead.agent < pool->agents.count; lead.agent++)
        if (mt_heap_holds(&pool->agent_places, lead.agent) &&
            mt_ends_in_time(sched, task, &(struct mt_grant){.members = {&lead, 1, 1}}) &&
            mt_pool_place(pool, shape, lead.agent, &sched->offer))
            return true;
    return false;
}

/* Returns false if nothing may start behind this queue's first task. */
static bool consider(struct mt_sched *sched, uint32_t queue) {
    uint32_t task = sched->queues.at[queue].entries.at[0].id;
    if (mt_is_too_late_anywhere(sched, task)) {
        mt_set_phase(sched, task, MT_PHASE_TOO_LATE);
        mt_ready_refresh(sched, queue);
        return true;
    }
    enum mt_passage passage = mt_backfill_rule_out(sched, queue, task);
    if (passage == MT_PASSES &&
        !mt_pool_place(sched->pool, mt_queue_shape(sched, queue), MT_NONE, &sched->offer)) {
        if (retire_if_unplaceable(sched, queue))
            return true;
        bool passes_freely = sched->options.policy->weight != NULL;
        if (!passes_freely)
            mt_backfill_note_blocked(sched, queue);
        mt_ready_pass_over(sched, queue);
        return (sched->options.backfill || passes_freely) && sched->pool->tally.free_slots > 0;
    }
    if (passage == MT_PASSES && sched->hold_count > 0)
        passage = mt_backfill_try_pass(sched, task);
    if (passage == MT_PASSES && !mt_ends_in_time(sched, task, &sched->offer)) {
        int64_t run_us = mt_expected_run_us(sched, task, &sched->offer);
        mt_pool_undo_reserve(sched->pool, &sched->offer);
        if (!offer_longer_job(sched, task, mt_queue_shape(sched, queue), run_us) &&
            !offer_faster_agent(sched, task, mt_queue_shape(sched, queue)))
            passage = MT_SHORTER_MAY_PASS;
    }
    if (passage == MT_PASSES && !mt_ready_take_turn(sched, task)) {
        mt_pool_undo_reserve(sched->pool, &sched->offer);
    } else if (passage == MT_PASSES) {
        mt_bulk_prepare_start(sched, task);
        mt_booking_start(sched, task);
    } else if (passage == MT_SHORTER_MAY_PASS && sched->deferred.count < MOST_DEFERRED) {
        mt_ready_defer_entry(sched, queue);
    } else {
        mt_ready_pass_over(sched, queue);
    }
    return true;
}

static void start_in_order(struct mt_sched *sched) {
    for (bool goes_on = true; goes_on && sched->active.count > 0;) {
        mt_preempt_resume(sched, &sched->active.at[0]);
        goes_on = consider(sched, sched->active.at[0].id);
    }
    mt_ready_bring_back(sched);
    sched->hold_count = 0;
    mt_pool_end_pass(sched->pool);
}

static void start_what_can(struct mt_sched *sched) {
    if (sched->stop_reason != MT_STOP_NONE || sched->now_us > sched->options.deadline_us)
        return;
    reconsider_unplaceable(sched);
    mt_backfill_mark_starved(sched);
    mt_timetable_let_stray(sched, false);
    mt_preempt_make_room(sched);
    /* Room that is being made must not go to a later task meanwhile. */
    if (sched->leaving > 0)
        return;
    start_in_order(sched);
    if (sched->timetable.entries) {
        mt_timetable_start(sched);
        /* If nothing runs or is due to arrive, the lanes wait for tasks that cannot come, so all
         * planned tasks go to the ready queues. mt_timetable_start may also have moved some
         * there. */
        if (mt_sched_is_at_rest(sched) && sched->arrivals.count == 0)
            mt_timetable_let_stray(sched, true);
        start_in_order(sched);
    }
    /* If nothing runs, the suspect that has the turn cannot start, so the turn passes on. */
    while (mt_sched_is_at_rest(sched) && sched->next_suspect < sched->suspects.count) {
        mt_ready_next_suspect(sched);
        start_in_order(sched);
    }
    while (mt_loans_raise(sched))
        start_in_order(sched);
}

int64_t mt_sched_round(struct mt_sched *sched, int64_t now_us) {
    sched->now_us = now_us;
    mt_deps_release_arrivals(sched);
    int64_t health_us = mt_health_review(sched);
    mt_loans_settle(sched);
    start_what_can(sched);
    if (mt_sched_is_at_rest(sched) && mt_health_end_all_doubts(sched)) {
        mt_deps_release_arrivals(sched);
        start_what_can(sched);
    }
    if (sched->leaving == 0)
        mt_preempt_resume(sched, NULL);
    int64_t prefetch_us = mt_prefetch_round(sched), stray_us = mt_timetable_next_stray_us(sched);
    int64_t arrival_us = sched->arrivals.count > 0 ? sched->arrivals.at[0].key.first : MT_NEVER;
    return MT_MIN(MT_MIN(health_us, stray_us), MT_MIN(prefetch_us, arrival_us));
}
