#include "journal/unstarted.h"

#include "base/units.h"
#include "model/variety.h"

#include <string.h>

enum { MOST_NAMED = 10 };

/* For free(); NULL if it fits. */
static char *why_misfit(const struct mt_workload *workload, const struct mt_pool *pool,
                        const struct mt_shape *shape) {
    mt_buf why = {0};
    if (!mt_pool_fits(pool, shape, MT_WHEN_EMPTY))
        mt_pool_explain_misfit(pool, shape, &workload->resources, MT_WHEN_EMPTY, &why);
    return why.count > 0 ? mt_buf_text(&why) : NULL;
}

mt_strings mt_find_misfits(const struct mt_workload *workload, const struct mt_pool *pool) {
    mt_strings misfits = {0};
    MT_EACH (shape, workload->shapes)
        MT_PUSH(misfits, why_misfit(workload, pool, shape));
    return misfits;
}

struct mt_misfit mt_first_misfit(const struct mt_workload *workload, const struct mt_pool *pool,
                                 const struct mt_sched *sched, const struct mt_def *def) {
    struct mt_variety *variety = mt_variety_create(def);
    struct mt_misfit misfit = {0};
    for (uint32_t kind = 0; kind != MT_NONE && !misfit.why;
         kind = mt_variety_next_kind(variety, kind)) {
        uint32_t at = kind;
        while (sched && at < def->task_count &&
               mt_sched_task(sched, def->first_task + at).state != MT_WAITING)
            at = mt_variety_next_alike(variety, at);
        if (at >= def->task_count)
            continue;
        struct mt_task_request request =
            mt_request_of(workload, def, def->first_task + at, MT_FIRST_STEPS);
        if (!(misfit.why = why_misfit(workload, pool, &request.shape)))
            continue;
        mt_buf id = {0};
        if (variety)
            mt_def_add_task_id(&id, def, def->first_task + at);
        else
            mt_buf_add_text(&id, def->id);
        misfit.id = mt_buf_text(&id);
    }
    mt_variety_destroy(variety);
    return misfit;
}

void mt_misfit_release(struct mt_misfit *misfit) {
    free(misfit->id);
    free(misfit->why);
}

/* Gathers one definition's tasks into marks. Neighbours with the same reason share one. */
struct marker {
    mt_buf *out;
    const struct mt_workload *workload;
    const struct mt_pool *pool;
    const struct mt_sched *sched;
    const struct mt_def *def;
    mt_strings lines;

    struct mt_task_request request; /* the last that was looked at; the next two are about it */
    char *misfit, *too_late;
    struct mt_mark_record mark;
    uint32_t marked; /* with `first_reason`, which is the one that is shown */
    uint32_t marked_otherwise;
    char *first_reason;
};

static void flush_mark(struct marker *marker) {
    if (!marker->mark.reason)
        return;
    mt_put_mark(marker->out, &marker->mark);
    if (!marker->first_reason)
        marker->first_reason = mt_strdup(marker->mark.reason);
    bool is_same = strcmp(marker->first_reason, marker->mark.reason) == 0;
    *(is_same ? &marker->marked : &marker->marked_otherwise) += marker->mark.count;
    marker->mark = (struct mt_mark_record){0};
}

static void forget_request(struct marker *marker) {
    flush_mark(marker);
    free(marker->misfit);
    free(marker->too_late);
    marker->misfit = marker->too_late = NULL;
}

static void look_at_request(struct marker *marker, uint32_t task) {
    if (marker->too_late && !marker->def->terms->series)
        return;
    struct mt_task_request request = mt_sched_request(marker->sched, task);
    if (marker->too_late && memcmp(&request, &marker->request, sizeof request) == 0)
        return;
    forget_request(marker);
    marker->request = request;
    marker->misfit = why_misfit(marker->workload, marker->pool, &request.shape);
    marker->too_late =
        mt_format("its estimate of %s does not fit in the time left before the allocation ends",
                  mt_show_duration(MT_MAX(request.estimate_us, 0)).text);
}

static void mark_task(struct marker *marker, uint32_t task, bool may_misfit) {
    const struct mt_sched *sched = marker->sched;
    if (mt_sched_task(sched, task).state != MT_WAITING || mt_sched_is_cancelled(sched, task))
        return;
    bool is_too_late = mt_sched_is_too_late(sched, task);
    if (!may_misfit && !is_too_late && mt_sched_exceeded(sched, task).memory_bytes == 0)
        return;
    look_at_request(marker, task);
    if (!marker->misfit && !is_too_late)
        return;
    if (marker->mark.first_task + marker->mark.count != task)
        flush_mark(marker);
    if (marker->mark.count++ == 0)
        marker->mark = (struct mt_mark_record){task, 1, MT_WAITING,
                                               marker->misfit ? marker->misfit : marker->too_late};
}

static void add_line(struct marker *marker) {
    const struct mt_def *def = marker->def;
    mt_buf line = {0};
    if (def->array)
        mt_buf_printf(&line, "%u of ", marker->marked);
    mt_buf_printf(&line, "%s not started: %s", def->id, marker->first_reason);
    if (marker->marked_otherwise > 0)
        mt_buf_printf(&line, " (and %u with other requests)", marker->marked_otherwise);
    MT_PUSH(marker->lines, mt_buf_text(&line));
}

mt_strings mt_put_waiting_reasons(mt_buf *out, const struct mt_workload *workload,
                                  const struct mt_pool *pool, const struct mt_sched *sched) {
    struct marker marker = {.out = out, .workload = workload, .pool = pool, .sched = sched};
    if (mt_sched_counts(sched)[MT_WAITING] == 0)
        return marker.lines;
    mt_strings misfits = mt_find_misfits(workload, pool);
    MT_EACH (def, workload->defs) {
        MT_ASSERT(def->terms->shape < misfits.count);
        bool may_misfit = misfits.at[def->terms->shape] != NULL;
        if (!may_misfit && def->estimate_us == MT_UNKNOWN_US && !def->terms->series)
            continue;
        marker.def = def;
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
            mark_task(&marker, task, may_misfit);
        forget_request(&marker);
        if (marker.first_reason && marker.lines.count < MOST_NAMED)
            add_line(&marker);
        free(marker.first_reason);
        marker.first_reason = NULL;
        marker.marked = marker.marked_otherwise = 0;
    }
    mt_strings_release(&misfits);
    return marker.lines;
}
