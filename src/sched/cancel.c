/* Cancels tasks. A task that is on an agent, or whose failure is in doubt, is only marked here. It
 * ends as cancelled later, whatever its outcome. A success that only waits for the disk stays. */
#include "sched/core.h"

static bool is_out_of_reach(enum mt_phase phase) {
    return phase == MT_PHASE_RUNNING || phase == MT_PHASE_QUEUED || phase == MT_PHASE_IN_DOUBT;
}

static void call_back(struct mt_sched *sched, uint32_t id, const struct mt_map *newly_running) {
    struct mt_booking *booking = &sched->bookings.at[id];
    for (size_t i = booking->next_queued; i < booking->queued.count && !booking->is_recalling;
         i++) {
        booking->is_recalling = sched->tasks.at[booking->queued.at[i]].is_cancelled;
        if (booking->is_recalling)
            mt_emit(sched, MT_ACTION_RECALL, booking->task, id);
    }
    if (mt_map_get(newly_running, booking->task) != MT_NONE)
        mt_emit(sched, MT_ACTION_STOP, booking->task, id);
}

static void take_out(struct mt_sched *sched, uint32_t task) {
    uint32_t id = mt_queue_of(sched, task);
    struct mt_queue *queue = &sched->queues.at[id];
    mt_deps_end(sched, task, MT_CANCELLED);
    if (queue->ready == 0)
        queue->is_blocked = false;
    /* The caller refreshes the definition's own queue, once. */
    if (id != sched->defs.at[sched->tasks.at[task].def].queue)
        mt_ready_refresh(sched, id);
}

uint32_t mt_sched_cancel(struct mt_sched *sched, const struct mt_span *spans, size_t count) {
    struct mt_map newly_running = {0};
    uint32_t cancelled = 0;
    /* All tasks are cancelled before any dependent is updated. Otherwise a task that depends on
     * another cancelled one would end as skipped. */
    for (const struct mt_span *span = spans; span < spans + count; span++) {
        for (uint32_t id = span->first_task; id < span->first_task + span->count; id++) {
            struct mt_task *task = &sched->tasks.at[id];
            if (task->is_cancelled || task->phase >= MT_PHASE_SUCCEEDED)
                continue;
            if (task->has_ended_well && !task->is_withdrawn) {
                task->was_cancelled_late = true;
                continue;
            }
            task->is_cancelled = true;
            cancelled++;
            mt_emit_span(sched, MT_ACTION_CANCELLED, id, MT_NONE);
            if (task->phase == MT_PHASE_RUNNING)
                mt_map_put(&newly_running, id, 0);
            if (!is_out_of_reach(task->phase))
                take_out(sched, id);
        }
        mt_ready_refresh(sched, sched->defs.at[span->def].queue);
    }
    mt_deps_update_dependents(sched);
    if (sched->suspect_out != MT_NONE &&
        sched->tasks.at[sched->suspect_out].phase == MT_PHASE_CANCELLED)
        mt_ready_next_suspect(sched);
    MT_EACH (id, sched->live)
        call_back(sched, *id, &newly_running);
    mt_map_release(&newly_running);
    return cancelled;
}

bool mt_sched_is_cancelled(const struct mt_sched *sched, uint32_t task) {
    return sched->tasks.at[task].is_cancelled;
}
