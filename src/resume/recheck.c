/* A task that runs again often writes new inputs for what it submits unchanged. So the results that
 * a submission keeps are compared with their inputs once more. */
#include "model/task_files.h"
#include "resume/standing.h"

struct kept_result {
    uint32_t def, task;
    struct mt_instance instance;
    struct mt_reader stamps;
    bool is_outdated;
    uint64_t changed_file; /* the key of one that its command names, or 0 */
};

/* Nothing that it points to changes or moves while the run goes on. */
struct mt_recheck {
    struct mt_inspection_setting setting;
    MT_VEC(struct kept_result) results; /* ascending */
};

void mt_plan_recheck(struct mt_revisions *revisions, uint32_t def) {
    if (def != MT_NONE && mt_watch_covers(&revisions->session->watch, def))
        MT_PUSH(revisions->to_recheck, def);
}

static int compare_ids(const void *a, const void *b) {
    return MT_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void add_results(const struct mt_revisions *revisions, struct mt_recheck *recheck,
                        uint32_t id) {
    const struct mt_def *def = &revisions->workload->defs.at[id];
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
        struct mt_past past = mt_sched_task(revisions->sched, task);
        if (past.state == MT_SUCCEEDED)
            MT_PUSH(recheck->results,
                    (struct kept_result){
                        id, task, mt_instance_of(def, task, past.attempts),
                        mt_watch_stamps(&revisions->session->watch, revisions->workload, id, task),
                        false, 0});
    }
}

struct mt_recheck *mt_revisions_next_recheck(struct mt_revisions *revisions) {
    mt_ids *defs = &revisions->to_recheck;
    if (defs->count == 0)
        return NULL;
    struct mt_recheck *recheck = mt_alloc(1, sizeof *recheck);
    recheck->setting = revisions->session->file_setting;
    /* Some may have been copied since. Those that have left become MT_NONE, and go last. */
    MT_EACH (def, *defs)
        *def = mt_workload_def_named(revisions->workload, revisions->workload->defs.at[*def].id);
    mt_sort(defs->at, defs->count, sizeof *defs->at, compare_ids);
    MT_EACH (def, *defs)
        if (*def != MT_NONE && (def == defs->at || def[-1] != *def))
            add_results(revisions, recheck, *def);
    defs->count = 0;
    return recheck;
}

void mt_recheck_run(struct mt_recheck *recheck) {
    struct mt_watch nothing_seen = {0};
    struct mt_inspection *inspection = mt_inspection_create(NULL, &nothing_seen, recheck->setting);
    MT_EACH (result, recheck->results)
        mt_inspection_add(inspection, &(struct mt_inspected){.def = result->def,
                                                             .task = result->task,
                                                             .stamps = result->stamps,
                                                             .instance = &result->instance});
    mt_inspection_run(inspection);
    MT_EACH (result, recheck->results) {
        struct mt_drift drift = mt_inspection_drift(inspection, result->task);
        result->is_outdated = mt_drift_outdates(drift.kind);
        result->changed_file = drift.kind == MT_DRIFT_FILE_CHANGED ? mt_file_key(drift.name) : 0;
    }
    mt_inspection_destroy(inspection);
    mt_watch_release(&nothing_seen);
}

/* A file that the run itself writes would not even make the result stale. But submitted tasks may
 * write one in turns, and the later ones' work is no reason to repeat an earlier reader. */
static bool was_remade(const struct mt_revisions *revisions, uint64_t file) {
    const struct mt_watch *watch = &revisions->session->watch;
    return file != 0 && mt_map_get(&watch->writings, file) != MT_NONE &&
           mt_map_get(&watch->submitted_writings, file) == MT_NONE;
}

uint32_t mt_revisions_take_recheck(struct mt_revisions *revisions, const struct mt_recheck *recheck,
                                   int64_t now_us) {
    struct mt_revision revision = {.sender_def = MT_NONE, .now_us = now_us};
    uint32_t count = 0, last_def = MT_NONE;
    MT_EACH (result, recheck->results) {
        if (!result->is_outdated && !was_remade(revisions, result->changed_file))
            continue;
        bool is_withdrawn = revisions->workload->defs.at[result->def].is_withdrawn;
        if (result->def != last_def && is_withdrawn)
            MT_PUSH(revisions->to_recheck, result->def);
        else if (result->def != last_def)
            MT_PUSH(revision.copied, result->def);
        last_def = result->def;
        count += !is_withdrawn;
        mt_map_put(&revisions->outdated, result->task, 0);
    }
    return count > 0 && mt_revise(revisions, &revision, &(struct mt_error){0}) ? count : 0;
}

void mt_recheck_destroy(struct mt_recheck *recheck) {
    MT_RELEASE(recheck->results);
    free(recheck);
}
