#include "sched/core.h"

void mt_sched_cover(struct mt_sched *sched) {
    const struct mt_workload *workload = sched->workload;
    MT_RESERVE(sched->tasks, workload->task_count);
    MT_RESERVE(sched->defs, workload->defs.count);
    for (uint32_t id = (uint32_t)sched->defs.count; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        MT_PUSH(sched->defs, (struct mt_def_state){.first_each = MT_NONE});
        mt_ready_open_queues(sched, id);
        sched->lowest_priority = MT_MIN(sched->lowest_priority, def->terms->priority);
        for (uint32_t i = 0; i < def->task_count; i++)
            MT_PUSH(sched->tasks, (struct mt_task){.def = id});
        sched->counts[MT_WAITING] += def->task_count;
    }
}

struct mt_sched *mt_sched_create(const struct mt_workload *workload, struct mt_pool *pool,
                                 const struct mt_sched_options *options) {
    struct mt_sched *sched = mt_alloc(1, sizeof *sched);
    sched->workload = workload;
    sched->pool = pool;
    sched->options = *options;
    sched->suspect_out = MT_NONE;
    sched->lowest_priority = INT64_MAX;
    mt_sched_cover(sched);
    return sched;
}

void mt_sched_destroy(struct mt_sched *sched) {
    if (!sched)
        return;
    MT_EACH (queue, sched->queues) {
        MT_RELEASE(queue->entries);
        MT_RELEASE(queue->held_hosts);
    }
    MT_EACH (family, sched->families)
        MT_RELEASE(family->queues);
    MT_EACH (variety, sched->varieties)
        mt_variety_destroy(*variety);
    MT_RELEASE(sched->families);
    MT_RELEASE(sched->family_places);
    MT_RELEASE(sched->varieties);
    MT_RELEASE(sched->overruns);
    mt_map_release(&sched->queue_by_hash);
    mt_map_release(&sched->band_by_hash);
    MT_EACH (booking, sched->bookings) {
        mt_grant_release(&booking->grant);
        mt_grant_release(&booking->parked);
        MT_RELEASE(booking->queued);
        MT_RELEASE(booking->lent);
    }
    MT_EACH (list, sched->bookings_by_agent)
        MT_RELEASE(*list);
    MT_RELEASE(sched->bookings_by_agent);
    for (size_t i = 0; i < MT_MAX_HOLDS; i++)
        mt_grant_release(&sched->holds[i].held);
    MT_EACH (health, sched->health)
        MT_RELEASE(health->doubted);
    MT_RELEASE(sched->health);
    mt_timetable_release(sched);
    mt_map_release(&sched->work_left_at);
    MT_RELEASE(sched->work_left_us);
    MT_RELEASE(sched->suspended);
    MT_RELEASE(sched->doubted_hosts);
    mt_grant_release(&sched->offer);
    MT_EACH (edge, sched->each_edges)
        free(edge->unmet);
    MT_RELEASE(sched->each_edges);
    mt_ids *lists[] = {&sched->ended_tasks,   &sched->ended_defs,    &sched->queue_by_shape,
                       &sched->active_places, &sched->unplaceable,   &sched->suspects,
                       &sched->live,          &sched->free_bookings, &sched->passed_queues,
                       &sched->refills,       &sched->loans,         &sched->watched_ends};
    for (size_t i = 0; i < MT_COUNT_OF(lists); i++)
        MT_RELEASE(*lists[i]);
    MT_RELEASE(sched->actions);
    MT_RELEASE(sched->tasks);
    MT_RELEASE(sched->defs);
    MT_RELEASE(sched->arrivals);
    MT_RELEASE(sched->queues);
    MT_RELEASE(sched->active);
    MT_RELEASE(sched->bookings);
    MT_RELEASE(sched->deferred);
    free(sched);
}

void mt_set_phase(struct mt_sched *sched, uint32_t task, enum mt_phase phase) {
    enum mt_phase old = sched->tasks.at[task].phase;
    sched->tasks.at[task].phase = (uint8_t)phase;
    sched->counts[mt_count_of(&sched->tasks.at[task], old)]--;
    sched->counts[mt_count_of(&sched->tasks.at[task], phase)]++;
    sched->too_late_count += (uint32_t)((phase == MT_PHASE_TOO_LATE) - (old == MT_PHASE_TOO_LATE));
    if (phase >= MT_PHASE_SUCCEEDED && old < MT_PHASE_SUCCEEDED &&
        (sched->tasks.at[task].is_watched || sched->watches_all))
        MT_PUSH(sched->watched_ends, task);
    if (old == MT_PHASE_READY || phase == MT_PHASE_READY)
        sched->queues.at[mt_queue_of(sched, task)].ready +=
            (uint32_t)((phase == MT_PHASE_READY) - (old == MT_PHASE_READY));
}

void mt_emit(struct mt_sched *sched, enum mt_action_kind kind, uint32_t task, uint32_t booking) {
    MT_PUSH(sched->actions,
            (struct mt_action){.kind = kind, .task = task, .count = 1, .booking = booking});
}

void mt_emit_span(struct mt_sched *sched, enum mt_action_kind kind, uint32_t task, uint32_t cause) {
    if (sched->actions.count > sched->next_action) {
        struct mt_action *last = &MT_LAST(sched->actions);
        if (last->kind == kind && last->cause == cause && last->task + last->count == task) {
            last->count++;
            return;
        }
    }
    mt_emit(sched, kind, task, 0);
    MT_LAST(sched->actions).cause = cause;
}

void mt_sched_restore(struct mt_sched *sched, uint32_t id, const struct mt_past *past) {
    struct mt_task *task = &sched->tasks.at[id];
    task->attempts = past->attempts;
    task->failures = past->failures;
    task->crashes = (uint8_t)MT_MIN(past->crashes, UINT8_MAX);
    task->is_suspect = past->is_suspect;
    mt_set_phase(sched, id,
                 mt_state_is_final(past->state) ? mt_final_phase(past->state) : MT_PHASE_BLOCKED);
}

void mt_sched_admit(struct mt_sched *sched, int64_t now_us) {
    const struct mt_workload *workload = sched->workload;
    sched->now_us = now_us;
    mt_sched_cover(sched);
    uint32_t first = (uint32_t)sched->admitted;
    int64_t *keys = mt_alloc(workload->defs.count - first, sizeof *keys);
    sched->options.policy->order(
        (struct mt_newcomers){workload, first, mt_mean_estimate_us(workload, &sched->estimates)},
        keys);
    for (size_t def = first; def < workload->defs.count; def++)
        sched->defs.at[def].order = keys[def - first];
    free(keys);
    mt_steps_restore(sched);
    mt_timetable_make(sched);
    for (; sched->admitted < workload->order.count; sched->admitted++)
        mt_deps_admit(sched, workload->order.at[sched->admitted]);
}

void mt_sched_grow(struct mt_sched *sched, struct mt_span added) {
    /* A spare id looks like a withdrawn task, which nothing counts or starts. */
    struct mt_task spare = {.def = added.def, .phase = MT_PHASE_CANCELLED, .is_withdrawn = true};
    for (; sched->tasks.count < sched->workload->task_count; sched->counts[MT_COUNT_WITHDRAWN]++)
        MT_PUSH(sched->tasks, spare);
    for (uint32_t i = 0; i < added.count; i++)
        sched->tasks.at[added.first_task + i] = (struct mt_task){.def = added.def};
    sched->counts[MT_COUNT_WITHDRAWN] -= added.count;
    sched->counts[MT_WAITING] += added.count;
    sched->defs.at[added.def].unfinished += added.count;
    if (sched->defs.at[added.def].unmet == 0)
        mt_ready_release(sched, added.first_task, added.count);
}

void mt_sched_set_deadline(struct mt_sched *sched, int64_t deadline_us) {
    bool is_later = deadline_us > sched->options.deadline_us;
    sched->options.deadline_us = deadline_us;
    for (uint32_t task = 0; is_later && sched->too_late_count > 0 && task < sched->tasks.count;
         task++) {
        if (!mt_sched_is_too_late(sched, task))
            continue;
        if (sched->suspect_out == task)
            sched->suspect_out = MT_NONE;
        mt_set_phase(sched, task, MT_PHASE_BLOCKED);
        mt_ready_add(sched, task);
    }
}

void mt_sched_stop(struct mt_sched *sched, enum mt_stop_reason reason) {
    if (sched->stop_reason == MT_STOP_NONE)
        sched->stop_reason = reason;
}

void mt_sched_count_earlier_failures(struct mt_sched *sched) {
    sched->failed_this_run = mt_sched_counts(sched)[MT_FAILED];
    if (sched->options.max_failures > 0 && sched->failed_this_run >= sched->options.max_failures)
        mt_sched_stop(sched, MT_STOP_MAX_FAILURES);
}

void mt_sched_go_on(struct mt_sched *sched, enum mt_stop_reason reason) {
    if (sched->stop_reason == reason)
        sched->stop_reason = MT_STOP_NONE;
}

bool mt_sched_is_stopping(const struct mt_sched *sched) {
    return sched->stop_reason != MT_STOP_NONE;
}

bool mt_sched_next_action(struct mt_sched *sched, struct mt_action *action) {
    if (sched->next_action == sched->actions.count) {
        sched->next_action = sched->actions.count = 0;
        return false;
    }
    *action = sched->actions.at[sched->next_action++];
    return true;
}

static bool all_agents_are_lost(const struct mt_pool *pool) {
    return pool->agents.count > 0 && pool->tally.agents == 0;
}

enum mt_stop_reason mt_sched_verdict(const struct mt_sched *sched) {
    if (sched->counts[MT_RUNNING] > 0)
        return MT_STOP_NONE;
    if (sched->counts[MT_WAITING] == 0 && !sched->options.stays)
        return MT_STOP_DONE;
    if (sched->stop_reason != MT_STOP_NONE)
        return sched->stop_reason;
    if (all_agents_are_lost(sched->pool))
        return MT_STOP_AGENTS_LOST;
    if (sched->options.stays)
        return MT_STOP_NONE;
    if (sched->arrivals.count > 0)
        return sched->arrivals.at[0].key.first < sched->options.deadline_us ? MT_STOP_NONE
                                                                            : MT_STOP_WALLTIME;
    /* With nothing running, only the deadline keeps an active queue from starting. */
    return sched->too_late_count > 0 || sched->active.count > 0 ? MT_STOP_WALLTIME
                                                                : MT_STOP_UNPLACEABLE;
}

const struct mt_booking *mt_sched_booking(const struct mt_sched *sched, uint32_t booking) {
    return &sched->bookings.at[booking];
}

const mt_ids *mt_sched_live_bookings(const struct mt_sched *sched) {
    return &sched->live;
}

const uint32_t *mt_sched_counts(const struct mt_sched *sched) {
    return sched->counts;
}

struct mt_past mt_sched_task(const struct mt_sched *sched, uint32_t id) {
    const struct mt_task *task = &sched->tasks.at[id];
    return (struct mt_past){mt_phase_state(task->phase), task->attempts, task->failures,
                            task->crashes, task->is_suspect};
}

uint32_t mt_sched_unfinished(const struct mt_sched *sched, uint32_t def) {
    return MT_MIN(sched->defs.at[def].unfinished, sched->workload->defs.at[def].task_count);
}

const struct mt_def *mt_sched_def_of(const struct mt_sched *sched, uint32_t task) {
    return &sched->workload->defs.at[sched->tasks.at[task].def];
}

bool mt_sched_is_too_late(const struct mt_sched *sched, uint32_t task) {
    return sched->tasks.at[task].phase == MT_PHASE_TOO_LATE;
}

bool mt_sched_is_in_doubt(const struct mt_sched *sched, uint32_t task) {
    return sched->tasks.at[task].phase == MT_PHASE_IN_DOUBT;
}

bool mt_sched_has_doubts(const struct mt_sched *sched) {
    return sched->doubted_hosts.count > 0;
}
