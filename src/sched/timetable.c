/* Follows a policy's timetable: each lane runs its tasks in turn on its agent.
 *
 * Real run times differ from estimates, so a ready task waits for its lane only until its
 * `stray_us`. Then it strays: it goes to the ready queues, and may run on any agent. So does a task
 * whose agent is lost or that is tried again. A run that matches its estimates keeps to the plan
 * exactly. */
#include "sched/core.h"

/* Beyond these a plan takes longer, or more memory, than it could be worth. */
#define MOST_TASKS_TIMES_SLOTS 5e7
#define MOST_ARCS 2e7

bool mt_sched_can_plan(const struct mt_workload *workload, const struct mt_pool *pool) {
    double arcs = 0;
    MT_EACH (def, workload->defs)
        arcs += (def->edge_count + 1.0) * def->task_count;
    return pool->tally.slots > 0 && arcs <= MOST_ARCS &&
           (workload->task_count + 1.0) * (double)pool->tally.slots <= MOST_TASKS_TIMES_SLOTS;
}

void mt_timetable_make(struct mt_sched *sched) {
    if (!sched->options.policy->plan || sched->admitted > 0 || sched->timetable.entries ||
        !mt_sched_can_plan(sched->workload, sched->pool))
        return;
    bool *has_ended = mt_alloc(sched->tasks.count, sizeof *has_ended);
    for (size_t task = 0; task < sched->tasks.count; task++)
        has_ended[task] = sched->tasks.at[task].phase >= MT_PHASE_SUCCEEDED;
    sched->planned_tasks = sched->tasks.count;
    sched->timetable.entries = mt_alloc(sched->planned_tasks, sizeof *sched->timetable.entries);
    sched->options.policy->plan(
        &(struct mt_plan_request){sched->workload, sched->pool, has_ended, sched->now_us,
                                  sched->options.bytes_per_us, sched->options.seed,
                                  sched->options.learned},
        &sched->timetable);
    free(has_ended);
}

void mt_timetable_release(struct mt_sched *sched) {
    MT_EACH (lane, sched->timetable.lanes)
        MT_RELEASE(lane->tasks);
    MT_RELEASE(sched->timetable.lanes);
    free(sched->timetable.entries);
    MT_RELEASE(sched->strays);
}

bool mt_timetable_holds(struct mt_sched *sched, uint32_t task) {
    if (task >= sched->planned_tasks || !sched->timetable.entries[task].is_bound)
        return false;
    /* Only tasks in the ready queues can preempt others. And a lane was chosen for the memory that
     * its task first asked for. */
    if (mt_preempt_outranks_any(sched, task) || sched->tasks.at[task].steps.memory > 0) {
        sched->timetable.entries[task].is_bound = false;
        return false;
    }
    mt_set_phase(sched, task, MT_PHASE_PLANNED);
    /* A delay that the whole run shares is no reason to leave the lane. */
    const struct mt_planned_task *entry = &sched->timetable.entries[task];
    int64_t delay_us = MT_MAX(sched->now_us - entry->start_us, sched->plan_delay_us);
    mt_heap_push(&sched->strays,
                 (struct mt_heap_entry){.key = {entry->stray_us + delay_us, 0, 0}, .id = task});
    return true;
}

static void unbind(struct mt_sched *sched, uint32_t task) {
    sched->timetable.entries[task].is_bound = false;
    if (sched->tasks.at[task].phase == MT_PHASE_PLANNED)
        mt_ready_add(sched, task);
}

void mt_timetable_note_end(struct mt_sched *sched, uint32_t task) {
    if (task < sched->planned_tasks)
        sched->plan_reached_us =
            MT_MAX(sched->plan_reached_us, sched->timetable.entries[task].start_us);
}

/* The plan's clock runs ahead of the real one when tasks take less than their estimates. */
void mt_timetable_let_stray(struct mt_sched *sched, bool all) {
    while (sched->strays.count > 0) {
        struct mt_heap_entry first = sched->strays.at[0];
        bool is_waiting = sched->tasks.at[first.id].phase == MT_PHASE_PLANNED;
        if (is_waiting && !all && first.key.first >= MT_MAX(sched->now_us, sched->plan_reached_us))
            return;
        mt_heap_pop(&sched->strays);
        if (is_waiting)
            unbind(sched, first.id);
    }
}

int64_t mt_timetable_next_stray_us(const struct mt_sched *sched) {
    bool is_pending = sched->strays.count > 0 && sched->strays.at[0].key.first >= sched->now_us;
    return is_pending && sched->stop_reason == MT_STOP_NONE ? sched->strays.at[0].key.first + 1
                                                            : MT_NEVER;
}

/* A task in the ready queues gets free slots first if it has a higher priority, or the same
 * priority and an earlier planned start. */
static bool must_give_way(const struct mt_sched *sched, uint32_t task) {
    if (sched->active.count == 0)
        return false;
    int64_t priority = mt_sched_def_of(sched, task)->terms->priority,
            other_priority = -sched->active.at[0].key.first;
    uint32_t other = sched->queues.at[sched->active.at[0].id].entries.at[0].id;
    if (priority != other_priority)
        return priority < other_priority;
    return other < sched->planned_tasks &&
           sched->timetable.entries[other].start_us < sched->timetable.entries[task].start_us;
}

static void advance(struct mt_sched *sched, struct mt_planned_lane *lane) {
    for (; lane->next < lane->tasks.count; lane->next++) {
        uint32_t task = lane->tasks.at[lane->next];
        enum mt_phase phase = sched->tasks.at[task].phase;
        if (!sched->pool->agents.at[lane->agent].is_usable || sched->tasks.at[task].is_suspect)
            unbind(sched, task);
        /* The lane is one slot, even where its agent has more. */
        if (phase == MT_PHASE_RUNNING && task == lane->running)
            return;
        if (!sched->timetable.entries[task].is_bound || phase >= MT_PHASE_SUCCEEDED)
            continue;
        if (phase != MT_PHASE_PLANNED || must_give_way(sched, task) ||
            !mt_pool_place(sched->pool, mt_queue_shape(sched, mt_queue_of(sched, task)),
                           lane->agent, &sched->offer))
            return;
        if (!mt_ends_in_time(sched, task, &sched->offer)) {
            mt_pool_undo_reserve(sched->pool, &sched->offer);
            unbind(sched, task);
            continue;
        }
        sched->timetable.entries[task].is_bound = false;
        sched->plan_delay_us = MT_MAX(sched->now_us - sched->timetable.entries[task].start_us, 0);
        lane->running = task;
        mt_booking_start(sched, task);
        return;
    }
}

void mt_timetable_start(struct mt_sched *sched) {
    MT_EACH (lane, sched->timetable.lanes)
        advance(sched, lane);
}
