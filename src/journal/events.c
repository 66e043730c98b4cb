#include "journal/events.h"

#include "base/units.h"

enum { MOST_NAMED = 10 };

struct mt_attempt_record mt_attempt_on(const struct mt_identities *identities,
                                       const struct mt_sched *sched, uint32_t id,
                                       uint32_t session) {
    const struct mt_booking *booking = mt_sched_booking(sched, id);
    const struct mt_def *def = mt_sched_def_of(sched, booking->task);
    const struct mt_shape *shape = mt_def_shape(identities->workload, def);
    uint32_t task = booking->task, def_id = (uint32_t)(def - identities->workload->defs.at);
    return (struct mt_attempt_record){
        .task = task,
        .generation = mt_task_generation(identities, def_id, task),
        .fingerprint = mt_task_fingerprint(identities, def_id, task),
        .dependency_stamp = mt_task_dependency_stamp(identities, def_id, task),
        .shape = {shape->layout, shape->width, shape->cpus, shape->gpu_milli, shape->memory_bytes,
                  def->terms->time_limit_us},
        .attempt = mt_sched_task(sched, task).attempts,
        .session = session,
        .output_key = task,
        .slots = booking->grant.slots,
        .start_us = booking->started_us,
        .first_start_us = MT_NO_TIME};
}

void mt_attempt_add_standing(const struct mt_sched *sched, struct mt_attempt_record *record) {
    struct mt_past past = mt_sched_task(sched, record->task);
    record->state = past.state;
    record->failures = past.failures;
    record->crashes = past.crashes;
    record->is_suspect = past.is_suspect;
}

void mt_put_cancelled(mt_buf *out, const struct mt_action *action) {
    mt_put_mark(out, &(struct mt_mark_record){action->task, action->count, MT_CANCELLED,
                                              MT_CANCELLED_REASON});
}

void mt_put_skipped(mt_buf *out, const struct mt_sched *sched, const struct mt_action *action) {
    mt_buf reason = {0};
    if (action->cause == MT_NONE) {
        mt_buf_add_text(&reason, "it needs an empty array whose own dependencies did not succeed");
    } else {
        enum mt_state state = mt_sched_task(sched, action->cause).state;
        mt_buf_add_text(&reason, "it needs ");
        mt_def_add_task_id(&reason, mt_sched_def_of(sched, action->cause), action->cause);
        mt_buf_printf(&reason, ", which %s%s", state == MT_FAILED ? "" : "was ",
                      mt_state_name(state));
    }
    mt_put_mark(out, &(struct mt_mark_record){action->task, action->count, MT_SKIPPED,
                                              mt_buf_text(&reason)});
    MT_RELEASE(reason);
}

mt_strings mt_find_misfits(const struct mt_workload *workload, const struct mt_pool *pool) {
    mt_strings misfits = {0};
    MT_EACH (shape, workload->shapes) {
        mt_buf why = {0};
        if (!mt_pool_fits(pool, shape, MT_WHEN_EMPTY))
            mt_pool_explain_misfit(pool, shape, &workload->resources, MT_WHEN_EMPTY, &why);
        MT_PUSH(misfits, why.count > 0 ? mt_buf_text(&why) : NULL);
    }
    return misfits;
}

static uint32_t mark_waiting(mt_buf *out, const struct mt_sched *sched, const struct mt_def *def,
                             bool only_too_late, const char *reason) {
    uint32_t marked = 0, end = def->first_task + def->task_count;
    for (uint32_t first = def->first_task, next = first; first < end; first = ++next) {
        while (next < end && (only_too_late ? mt_sched_is_too_late(sched, next)
                                            : mt_sched_task(sched, next).state == MT_WAITING &&
                                                  !mt_sched_is_cancelled(sched, next)))
            next++;
        if (next > first)
            mt_put_mark(out, &(struct mt_mark_record){first, next - first, MT_WAITING, reason});
        marked += next - first;
    }
    return marked;
}

mt_strings mt_put_waiting_reasons(mt_buf *out, const struct mt_workload *workload,
                                  const struct mt_pool *pool, const struct mt_sched *sched) {
    mt_strings lines = {0};
    if (mt_sched_counts(sched)[MT_WAITING] == 0)
        return lines;
    mt_strings misfits = mt_find_misfits(workload, pool);
    MT_EACH (def, workload->defs) {
        MT_ASSERT(def->terms->shape < misfits.count);
        const char *misfit = misfits.at[def->terms->shape];
        if (!misfit && def->estimate_us == MT_UNKNOWN_US)
            continue;
        char *reason =
            misfit
                ? mt_strdup(misfit)
                : mt_format(
                      "its estimate of %s does not fit in the time left before the allocation ends",
                      mt_show_duration(def->estimate_us).text);
        uint32_t marked = mark_waiting(out, sched, def, !misfit, reason);
        if (marked > 0 && lines.count < MOST_NAMED)
            MT_PUSH(lines, def->array
                               ? mt_format("%u of %s not started: %s", marked, def->id, reason)
                               : mt_format("%s not started: %s", def->id, reason));
        free(reason);
    }
    mt_strings_release(&misfits);
    return lines;
}
