#include "rank0/reattaching.h"

#include "base/units.h"
#include "model/naming.h"
#include "resume/revisions.h"

#define PATIENCE_US (3 * MT_SECOND_US)

void mt_reattaching_begin(struct mt_reattaching *reattaching, const struct mt_run_context *run) {
    for (uint32_t id = 0; id < run->workload->defs.count; id++)
        if (run->workload->defs.at[id].is_attached && mt_sched_unfinished(run->sched, id) > 0)
            MT_PUSH(reattaching->defs, id);
}

static bool is_unclaimed(const struct mt_run_context *run, uint32_t id) {
    const struct mt_def *def = &run->workload->defs.at[id];
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
        if (!mt_state_is_final(mt_sched_task(run->sched, task).state))
            return !mt_sched_is_watched(run->sched, task);
    return false;
}

int64_t mt_reattaching_step(struct mt_reattaching *reattaching, const struct mt_run_context *run,
                            int64_t now_us) {
    mt_ids *defs = &reattaching->defs;
    while (defs->count > 0 && !is_unclaimed(run, MT_LAST(*defs)))
        defs->count--;
    if (defs->count == 0)
        return MT_NEVER;
    if (reattaching->until_us == 0)
        reattaching->until_us = now_us + PATIENCE_US;
    if (now_us < reattaching->until_us)
        return reattaching->until_us;
    mt_spans orphans = {0};
    MT_EACH (id, *defs) {
        const struct mt_def *def = &run->workload->defs.at[*id];
        if (is_unclaimed(run, *id))
            MT_PUSH(orphans, (struct mt_span){*id, def->first_task, def->task_count});
    }
    mt_revisions_detach_tasks(run->session->revisions, orphans.at, orphans.count,
                              mt_run_time_us(run));
    mt_sched_cancel(run->sched, orphans.at, orphans.count);
    MT_RELEASE(orphans);
    defs->count = 0;
    return MT_NEVER;
}
