/* Files can change while a run goes on, so a session compares them once more before it says that
 * all is done. */
#include "base/hash.h"
#include "journal/maps.h"
#include "os/file_state.h"
#include "os/files.h"
#include "resume/revisions.h"

static void add_successes(struct mt_session *session, const struct mt_sched *sched,
                          struct mt_inspection *inspection, uint32_t id) {
    const struct mt_workload *workload = session->identities->workload;
    const struct mt_def *def = &workload->defs.at[id];
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
        struct mt_past past = mt_sched_task(sched, task);
        if (past.state == MT_SUCCEEDED)
            mt_inspection_add(inspection,
                              &(struct mt_inspected){
                                  .def = id,
                                  .task = task,
                                  .attempt = past.attempts,
                                  .stamps = mt_watch_stamps(&session->watch, workload, id, task)});
    }
}

/* A list that is a task's output has been read again in the run. */
static bool was_read_once(const struct mt_workload *workload, uint32_t def) {
    def = mt_workload_def_named(workload, workload->defs.at[def].id);
    return def != MT_NONE && !workload->defs.at[def].has_made_list;
}

/* One that is gone, or that its tasks have used up, has served. */
static bool has_changed(const struct mt_read_list *list) {
    if (mt_file_look(list->path, MT_LOOK_AFRESH).kind != MT_FILE_REGULAR)
        return false;
    mt_buf content = {0};
    bool is_read = mt_read_text_file(list->path, &content, &(struct mt_error){0});
    uint64_t hash = (list->def == MT_NONE ? mt_hash_text : mt_hash_lines)(mt_buf_text(&content));
    MT_RELEASE(content);
    return !is_read || (hash != 0 && hash != list->text_hash);
}

const char *mt_session_changed_list(const struct mt_session *session) {
    const struct mt_workload *workload = session->identities->workload;
    const char *changed = NULL;
    struct mt_map compared = {0}; /* since many arrays may have one list */
    MT_EACH (list, workload->read_lists)
        if (!changed && (list->def == MT_NONE || was_read_once(workload, list->def)) &&
            mt_map_tally(&compared, mt_hash_pair(mt_hash_text(list->path), list->text_hash)) == 0 &&
            has_changed(list))
            changed = list->path;
    mt_map_release(&compared);
    return changed;
}

void mt_session_inspect_again(struct mt_session *session, const struct mt_sched *sched,
                              mt_buf *journal) {
    const struct mt_workload *workload = session->identities->workload;
    struct mt_inspection *inspection =
        mt_inspection_create(workload, &session->watch, session->file_setting);
    for (uint32_t id = 0; id < workload->defs.count; id++)
        if (mt_watch_covers(&session->watch, id) && !workload->defs.at[id].is_withdrawn)
            add_successes(session, sched, inspection, id);
    mt_inspection_run(inspection);
    if (session->stale.task_count > 0)
        mt_put_drift(journal, &(struct mt_drift_record){0});
    struct mt_drifts stale = {0};
    for (uint32_t task = 0; task < workload->task_count; task++) {
        struct mt_drift drift = mt_inspection_drift(inspection, task),
                        before = mt_revisions_drift_at_start(session->revisions, task);
        /* A table or a script is read only at the start. */
        if (drift.kind == MT_DRIFT_NONE &&
            (before.kind == MT_DRIFT_COLUMN_CHANGED || before.kind == MT_DRIFT_DIRECTIVE_CHANGED))
            drift = before;
        if (drift.kind != MT_DRIFT_NONE)
            mt_drifts_add(&stale, task, 1, drift);
    }
    mt_drifts_release(&session->stale);
    session->stale = stale;
    struct mt_new_journal in_memory = {.fd = -1, .pending = *journal};
    mt_drifts_put(&in_memory, &session->stale, true);
    *journal = in_memory.pending;
    mt_put_map(journal, MT_RECORD_OWN_CHANGES, &session->watch.own_changes);
    mt_inspection_destroy(inspection);
}
