/* Holds definitions back for reasons that only the driver knows, and takes them out of the run. A
 * hold counts as one more unmet dependency. */
#include "sched/core.h"

void mt_sched_hold(struct mt_sched *sched, uint32_t def) {
    struct mt_def_state *state = &sched->defs.at[def];
    state->unmet += !state->is_held;
    state->is_held = true;
}

void mt_sched_let_go(struct mt_sched *sched, uint32_t def) {
    if (!sched->defs.at[def].is_held)
        return;
    sched->defs.at[def].is_held = false;
    mt_deps_meet_one(sched, def);
    mt_deps_update_dependents(sched);
}

bool mt_sched_is_only_held(const struct mt_sched *sched, uint32_t def) {
    return sched->defs.at[def].is_held && sched->defs.at[def].unmet == 1;
}

void mt_sched_skip_held(struct mt_sched *sched, uint32_t def, uint32_t cause) {
    sched->defs.at[def].is_given_up = true;
    mt_deps_skip_def(sched, def, cause);
    mt_deps_update_dependents(sched);
}

void mt_sched_fail_held(struct mt_sched *sched, uint32_t id) {
    const struct mt_def *def = &sched->workload->defs.at[id];
    if (def->task_count == 0)
        mt_deps_skip_def(sched, id, MT_NONE);
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
        if (sched->tasks.at[task].phase == MT_PHASE_BLOCKED)
            mt_deps_end(sched, task, MT_FAILED);
    mt_deps_update_dependents(sched);
}

void mt_sched_withdraw(struct mt_sched *sched, const mt_ids *defs) {
    struct mt_span *spans = mt_alloc(defs->count, sizeof *spans);
    for (size_t i = 0; i < defs->count; i++) {
        const struct mt_def *def = &sched->workload->defs.at[defs->at[i]];
        spans[i] = (struct mt_span){defs->at[i], def->first_task, def->task_count};
        for (uint32_t id = def->first_task; id < def->first_task + def->task_count; id++) {
            struct mt_task *task = &sched->tasks.at[id];
            sched->counts[mt_count_of(task, task->phase)]--;
            task->is_withdrawn = true;
            sched->counts[mt_count_of(task, task->phase)]++;
        }
    }
    mt_sched_cancel(sched, spans, defs->count);
    free(spans);
}

bool mt_sched_is_queued(const struct mt_sched *sched, uint32_t task) {
    return sched->tasks.at[task].phase == MT_PHASE_QUEUED;
}

bool mt_sched_is_hidden(const struct mt_sched *sched, uint32_t task) {
    return sched->tasks.at[task].is_withdrawn;
}

uint32_t mt_sched_task_count(const struct mt_sched *sched) {
    return (uint32_t)sched->tasks.count - sched->counts[MT_COUNT_WITHDRAWN];
}
