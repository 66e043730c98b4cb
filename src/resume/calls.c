#include "resume/calls.h"

#include "model/encoding.h"
#include "resume/standing.h"

static void encode_one(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def) {
    mt_put_text_field(out, MT_FIELD_SOURCE, "calls");
    mt_def_encode(out, workload, def);
}

uint32_t mt_calls_define(struct mt_revisions *revisions, struct mt_workload *pattern,
                         const char *id, uint32_t count, uint32_t replaced, int64_t now_us,
                         struct mt_error *error) {
    struct mt_range range = {.first = 1, .step = 1, .count = count};
    struct mt_array array = {.count = count, .ranges = {&range, 1, 1}};
    struct mt_def def = pattern->defs.at[0];
    def.id = id;
    def.is_anonymous = false;
    def.array = count > 0 ? &array : NULL;
    def.submit_at_us = MT_MAX(def.submit_at_us, now_us);
    mt_buf encoded = {0};
    encode_one(&encoded, pattern, &def);
    uint32_t added = (uint32_t)revisions->workload->defs.count;
    bool valid = mt_workload_decode(revisions->workload, mt_reader_of(encoded.at, encoded.count),
                                    NULL, error);
    MT_RELEASE(encoded);
    if (!valid) {
        mt_workload_drop_unresolved(revisions->workload);
        return MT_NONE;
    }
    struct mt_revision revision = {.sender_def = MT_NONE, .now_us = now_us};
    MT_PUSH(revision.standings, MT_NO_STANDING);
    if (replaced != MT_NONE)
        MT_PUSH(revision.leaving, replaced);
    return mt_revise(revisions, &revision, error) ? added : MT_NONE;
}

static bool can_grow(const struct mt_def *def) {
    return def->edge_count == 0 && def->first_out == MT_NONE && !def->is_withdrawn;
}

static void grow(struct mt_revisions *revisions, uint32_t id, uint32_t count) {
    struct mt_def *def = &revisions->workload->defs.at[id];
    struct mt_span added = {id, def->first_task + def->task_count, count};
    def->task_count += count;
    def->array->count = def->array->ranges.at[0].count = def->task_count;
    mt_put_grown(revisions->journal,
                 (struct mt_grown_record){id, def->task_count, added.first_task + count,
                                          mt_workload_spare_ids(revisions->workload, id)});
    mt_sched_grow(revisions->sched, added);
}

void mt_calls_reserve(struct mt_revisions *revisions, uint32_t count) {
    struct mt_workload *workload = revisions->workload;
    if (count == 0 || count > MT_MAX_TASKS - workload->task_count ||
        !can_grow(&MT_LAST(workload->defs)))
        return;
    workload->task_count += count;
    grow(revisions, (uint32_t)workload->defs.count - 1, 0);
}

bool mt_calls_append(struct mt_revisions *revisions, uint32_t id, uint32_t count) {
    struct mt_workload *workload = revisions->workload;
    if (id == MT_NONE || !can_grow(&workload->defs.at[id]))
        return false;
    uint32_t lacking = count - MT_MIN(count, mt_workload_spare_ids(workload, id));
    if (lacking > (id + 1 == workload->defs.count ? MT_MAX_TASKS - workload->task_count : 0))
        return false;
    workload->task_count += lacking;
    grow(revisions, id, count);
    return true;
}

void mt_calls_keep(struct mt_revisions *revisions, uint32_t id) {
    const struct mt_def *def = &revisions->workload->defs.at[id];
    struct mt_submission submission = {.token = revisions->session->identities->defs.at[id].content,
                                       .time_us = def->submit_at_us,
                                       .sender.kind = MT_SENT_FROM_OUTSIDE};
    encode_one(&submission.tasks, revisions->workload, def);
    mt_put_submission(revisions->journal, &submission);
    MT_RELEASE(submission.tasks);
}
