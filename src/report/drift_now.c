#include "report/drift_now.h"

#include "journal/history_items.h"
#include "os/files.h"
#include "resume/inspection.h"

#include <fcntl.h>
#include <unistd.h>

static void add_span(struct mt_inspection *inspection, const struct mt_history *history,
                     const struct mt_span *span) {
    struct mt_attempt_record attempt;
    struct mt_instance instance;
    for (uint32_t task = span->first_task; task < span->first_task + span->count; task++)
        if (mt_history_last_attempt(history, task, &attempt) && attempt.state == MT_SUCCEEDED &&
            attempt.stamps.left > 0 && mt_history_instance(history, task, &instance))
            mt_inspection_add(inspection, &(struct mt_inspected){.def = span->def,
                                                                 .task = task,
                                                                 .stamps = attempt.stamps,
                                                                 .instance = &instance});
}

static struct mt_drifts inspect(const struct mt_history *history, const mt_spans *spans) {
    struct mt_watch watch = {0};
    struct mt_attempt_record attempt;
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++)
        mt_watch_note_writings(&watch, false, attempt.stamps);
    struct mt_inspection *inspection = mt_inspection_create(
        NULL, &watch,
        (struct mt_inspection_setting){.start_dir = history->run.start_dir,
                                       .earlier_changes = &history->own_changes});
    MT_EACH (span, *spans)
        add_span(inspection, history, span);
    mt_inspection_run(inspection);
    struct mt_drifts drifts = {0};
    MT_EACH (span, *spans) {
        for (uint32_t task = span->first_task; task < span->first_task + span->count; task++) {
            struct mt_drift drift = mt_inspection_drift(inspection, task);
            if (drift.kind != MT_DRIFT_NONE)
                mt_drifts_add(&drifts, task, 1, drift);
        }
    }
    mt_inspection_destroy(inspection);
    mt_watch_release(&watch);
    return drifts;
}

struct mt_drifts mt_drifts_now(const char *run_dir, const struct mt_history *history,
                               const mt_spans *spans) {
    const struct mt_run_record *run = &history->run;
    struct mt_drifts drifts = {0};
    int here = open(".", O_PATH | O_CLOEXEC);
    if (here >= 0 && run->start_dir && run->run_dir && mt_is_same_file(run_dir, run->run_dir) &&
        chdir(run->start_dir) == 0) {
        drifts = inspect(history, spans);
        if (fchdir(here) != 0)
            mt_drifts_release(&drifts);
    }
    mt_close(&here);
    return drifts;
}
