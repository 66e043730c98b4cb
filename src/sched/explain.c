/* Says, with the numbers, why a task whose dependencies are met does not run now. */
#include "base/units.h"
#include "sched/core.h"

static uint32_t count_ready_before(const struct mt_sched *sched, uint32_t task) {
    struct mt_heap_entry own = {.key = mt_ready_key(sched, task, true), .id = task};
    uint32_t count = 0;
    for (uint32_t other = 0; other < sched->tasks.count; other++)
        count += sched->tasks.at[other].phase == MT_PHASE_READY &&
                 !sched->queues.at[mt_queue_of(sched, other)].is_unplaceable &&
                 mt_heap_before(&(struct mt_heap_entry){mt_ready_key(sched, other, true), other, 0},
                                &own);
    return count;
}

/* The first task of the foremost blocked queue other than the task's own, or MT_NONE. */
static uint32_t blocked_ahead(const struct mt_sched *sched, uint32_t task) {
    const struct mt_heap_entry *first = NULL;
    MT_EACH (entry, sched->active)
        if (entry->id != mt_queue_of(sched, task) && sched->queues.at[entry->id].is_blocked &&
            (!first || mt_heap_before(entry, first)))
            first = entry;
    return first ? sched->queues.at[first->id].entries.at[0].id : MT_NONE;
}

static void explain_ready(const struct mt_sched *sched, uint32_t task, mt_buf *out) {
    const struct mt_family *family = mt_family_of(sched, mt_queue_of(sched, task));
    const struct mt_shape *shape = mt_queue_shape(sched, mt_queue_of(sched, task));
    uint32_t blocked = blocked_ahead(sched, task), before = count_ready_before(sched, task);
    if (family && family->bookings >= family->max_parallel) {
        mt_buf_printf(out, "its array has %u running, and a max_parallel of %u", family->bookings,
                      family->max_parallel);
    } else if (!mt_pool_fits(sched->pool, shape, MT_NOW)) {
        mt_pool_explain_misfit(sched->pool, shape, &sched->workload->resources, MT_NOW, out);
    } else if (blocked != MT_NONE) {
        mt_buf_printf(out, "the %lld free slot%s kept for ",
                      (long long)sched->pool->tally.free_slots,
                      sched->pool->tally.free_slots == 1 ? " is" : "s are");
        mt_def_add_task_id(out, mt_sched_def_of(sched, blocked), blocked);
        mt_buf_add_text(out, sched->options.backfill ? ", which it might delay"
                                                     : ", and --backfill is off");
    } else {
        mt_buf_add_text(out,
                        sched->leaving > 0 ? "preempted tasks are still making room"
                        : sched->options.deadline_us != MT_NEVER
                            ? "no free agent is fast enough to end it before the allocation does"
                            : "it is about to start");
    }
    if (before > 0)
        mt_buf_printf(out, "; %u ready task%s before it", before,
                      before == 1 ? " comes" : "s come");
}

static void explain_queued(const struct mt_sched *sched, uint32_t task, mt_buf *out) {
    MT_EACH (id, sched->live) {
        const struct mt_booking *booking = &sched->bookings.at[*id];
        for (size_t i = booking->next_queued; i < booking->queued.count; i++)
            if (booking->queued.at[i] == task)
                mt_buf_printf(out, "it has been sent to %s, where it is number %zu in line",
                              mt_agent_host_name(sched->pool, booking->grant.members.at[0].agent),
                              i - booking->next_queued + 1);
    }
}

void mt_sched_explain(const struct mt_sched *sched, uint32_t task, mt_buf *out) {
    const struct mt_shape *shape = mt_queue_shape(sched, mt_queue_of(sched, task));
    enum mt_phase phase = sched->tasks.at[task].phase;
    if (phase >= MT_PHASE_RUNNING)
        mt_buf_printf(out, "it did until a moment ago; its state is now \"%s\"",
                      mt_state_name(mt_phase_state(phase)));
    else if (!mt_pool_fits(sched->pool, shape, MT_WHEN_EMPTY))
        mt_pool_explain_misfit(sched->pool, shape, &sched->workload->resources, MT_WHEN_EMPTY, out);
    else if (phase == MT_PHASE_BLOCKED)
        return;
    else if (sched->stop_reason != MT_STOP_NONE)
        mt_buf_printf(out, "the run is stopping (%s), and starts nothing new",
                      mt_stop_reason_name(sched->stop_reason));
    else if (phase == MT_PHASE_TOO_LATE || mt_is_too_late_anywhere(sched, task))
        mt_buf_printf(out, "its estimate of %s does not fit in the %s left",
                      mt_show_duration(mt_task_estimate_us(sched, task)).text,
                      mt_show_duration(MT_MAX(sched->options.deadline_us - sched->now_us, 0)).text);
    else if (phase == MT_PHASE_AWAITS_TURN)
        mt_buf_printf(out, "it was caught in %u agent loss%s, and such tasks run one at a time",
                      sched->tasks.at[task].crashes,
                      sched->tasks.at[task].crashes == 1 ? "" : "es");
    else if (phase == MT_PHASE_PLANNED)
        mt_buf_printf(out, "the plan of %s has it start at %s, after others on its agent",
                      sched->options.policy->name,
                      mt_show_duration(sched->timetable.entries[task].start_us).text);
    else if (phase == MT_PHASE_IN_DOUBT)
        mt_buf_add_text(out, "it failed on a host that may be to blame; that is being checked");
    else if (phase == MT_PHASE_QUEUED)
        explain_queued(sched, task, out);
    else
        explain_ready(sched, task, out);
}
