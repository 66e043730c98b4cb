#include "journal/events.h"

#include "base/units.h"

struct mt_attempt_record mt_attempt_on(const struct mt_identities *identities,
                                       const struct mt_sched *sched, uint32_t id,
                                       uint32_t session) {
    const struct mt_booking *booking = mt_sched_booking(sched, id);
    const struct mt_def *def = mt_sched_def_of(sched, booking->task);
    struct mt_task_request request = mt_sched_request(sched, booking->task);
    const struct mt_shape *shape = &request.shape;
    uint32_t task = booking->task, def_id = (uint32_t)(def - identities->workload->defs.at);
    return (struct mt_attempt_record){
        .task = task,
        .generation = mt_task_generation(identities, def_id, task),
        .fingerprint = mt_task_fingerprint(identities, def_id, task),
        .dependency_stamp = mt_task_dependency_stamp(identities, def_id, task),
        .shape = {shape->layout, shape->width, shape->cpus, shape->gpu_milli, shape->memory_bytes,
                  request.time_limit_us},
        .exceeded = mt_sched_exceeded(sched, task),
        .estimate_us = booking->expected_run_us == request.estimate_us
                           ? 0
                           : MT_MAX(booking->expected_run_us, 1),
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

char *mt_attempt_raise_limit(struct mt_sched *sched, struct mt_unsettled *attempt,
                             struct mt_attempt_record *record) {
    int64_t limit;
    enum mt_raise raise = mt_sched_raise_limit(sched, attempt, record->cause, &limit);
    if (raise == MT_RAISE_NONE)
        return NULL;
    struct mt_shown next =
        record->cause == MT_CAUSE_MEMORY_LIMIT ? mt_show_size(limit) : mt_show_duration(limit);
    char *reason = raise == MT_RAISE_GRANTED
                       ? mt_format("%s; it runs again with %s", record->reason, next.text)
                       : mt_format("%s; no host has room for the next in its list, %s",
                                   record->reason, next.text);
    record->reason = reason;
    return reason;
}
