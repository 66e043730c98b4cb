#include "journal/submissions.h"

#include "base/hash.h"
#include "base/units.h"
#include "model/encoding.h"

#include <stdio.h>
#include <string.h>

enum { PIECE_BYTES = 1 << 16, DECODED_BYTES_PER_BYTE = 8 };

void mt_put_submission(mt_buf *out, const struct mt_submission *submission) {
    const mt_buf *tasks = &submission->tasks;
    for (size_t offset = 0; offset < tasks->count; offset += PIECE_BYTES) {
        size_t begun_at = mt_record_begin(out, MT_RECORD_SUBMISSION);
        mt_put_uint(out, (uint64_t)submission->time_us);
        mt_put_fixed(out, submission->token, 8);
        mt_put_uint(out, tasks->count);
        mt_put_uint(out, offset);
        mt_put_bytes(out, tasks->at + offset, MT_MIN(tasks->count - offset, PIECE_BYTES));
        mt_record_end(out, begun_at);
    }
}

mt_submissions mt_submissions_of(const struct mt_history *history) {
    mt_submissions whole = {0};
    struct mt_submission next = {0};
    MT_EACH (record, history->submitted) {
        struct mt_reader in = *record;
        int64_t time_us = (int64_t)mt_get_uint(&in);
        uint64_t token = mt_get_fixed(&in, 8), size = mt_get_uint(&in), offset = mt_get_uint(&in);
        struct mt_reader piece = mt_get_bytes(&in);
        if (offset == 0)
            next = (struct mt_submission){token, time_us, {next.tasks.at, 0, next.tasks.capacity}};
        if (in.bad || token != next.token || offset != next.tasks.count)
            continue;
        mt_buf_add(&next.tasks, piece.at, piece.left);
        if (next.tasks.count == size) {
            MT_PUSH(whole, next);
            next = (struct mt_submission){0};
        }
    }
    MT_RELEASE(next.tasks);
    return whole;
}

void mt_submissions_release(mt_submissions *submissions) {
    MT_EACH (submission, *submissions)
        MT_RELEASE(submission->tasks);
    MT_RELEASE(*submissions);
}

bool mt_submissions_restore(const mt_submissions *submissions, struct mt_workload *workload,
                            struct mt_error *error) {
    struct mt_map in_file = {0};
    MT_EACH (def, workload->defs)
        if (submissions->count > 0 && !def->is_anonymous)
            mt_map_put(&in_file, mt_hash_text(def->id), 0);
    bool valid = true;
    MT_EACH (submission, *submissions)
        valid = valid && mt_workload_decode(
                             workload, mt_reader_of(submission->tasks.at, submission->tasks.count),
                             &in_file, error);
    mt_map_release(&in_file);
    return valid;
}

uint32_t mt_submissions_count_lost(const struct mt_plan *plan, const struct mt_history *history) {
    uint32_t lost = 0;
    MT_EACH (def, history->defs)
        lost += def->record.is_submitted ? def->record.task_count : 0;
    MT_EACH (identity, plan->defs)
        if (identity->past != MT_NONE && history->defs.at[identity->past].record.is_submitted)
            lost -= MT_MIN(history->defs.at[identity->past].record.task_count, lost);
    return lost;
}

/* To the others of its file, a task without an id goes by its position, as in a job file. */
static void follow_new_names(struct mt_workload *batch) {
    MT_EACH (edge, batch->edges) {
        char *rest;
        unsigned long position = strtoul(edge->name, &rest, 10);
        if (edge->name[0] < '1' || edge->name[0] > '9' || position > batch->defs.count)
            continue;
        const struct mt_def *def = &batch->defs.at[position - 1];
        if (!def->is_anonymous || edge->to == position - 1 ||
            (*rest && (*rest != '.' || !def->array)))
            continue;
        char *name = mt_format("%s%s", def->id, rest);
        edge->name = mt_arena_text(&batch->arena, name, strlen(name));
        free(name);
    }
}

/* Gives them the numbers after `last` that are no ids yet. Returns the last that it used. */
static uint32_t name_anonymous(struct mt_workload *batch, const struct mt_workload *workload,
                               uint32_t last) {
    struct mt_map named = {0};
    MT_EACH (def, batch->defs)
        if (!def->is_anonymous)
            mt_map_put(&named, mt_hash_text(def->id), 0);
    MT_EACH (def, batch->defs) {
        char id[16];
        if (!def->is_anonymous)
            continue;
        do
            snprintf(id, sizeof id, "%u", ++last);
        while (mt_workload_linked_def(workload, id) != MT_NONE ||
               mt_map_get(&named, mt_hash_text(id)) != MT_NONE);
        def->id = mt_arena_text(&batch->arena, id, strlen(id));
    }
    follow_new_names(batch);
    mt_map_release(&named);
    return last;
}

/* Allocations cannot fail softly, so a live run makes sure beforehand that they will not fail. */
static bool check_room(size_t bytes, struct mt_error *error) {
    enum { SPARE_BYTES = 16 << 20 }; /* for the run to go on with */
    return mt_has_room_for(bytes + SPARE_BYTES) ||
           mt_fail(error,
                   "out of memory: these tasks need up to %s, more than the run's rank 0 has left; "
                   "none was added",
                   mt_show_size((int64_t)(bytes + SPARE_BYTES)).text);
}

/* An upper bound on what the tables of the workload, the plan and the core hold for these tasks. */
static size_t table_bytes(const struct mt_workload *workload) {
    enum { TASK_BYTES = 20, DEF_BYTES = 400, EDGE_BYTES = 100 };
    return (size_t)workload->task_count * TASK_BYTES + workload->defs.count * DEF_BYTES +
           workload->edges.count * EDGE_BYTES;
}

/* The same for what is made anew from the encoding: texts, items and journal records. */
static size_t copy_bytes(const struct mt_workload *batch, size_t encoded_bytes) {
    enum { COPIES = 6, ITEM_BYTES = 100 };
    size_t bytes = encoded_bytes * COPIES;
    MT_EACH (def, batch->defs)
        bytes += def->array ? def->array->items.count * ITEM_BYTES : 0;
    return bytes;
}

bool mt_submit(struct mt_plan *plan, struct mt_reader tasks, uint64_t token, int64_t now_us,
               mt_buf *journal, struct mt_error *error) {
    struct mt_workload *workload = plan->workload, *batch = mt_workload_create("");
    struct mt_submission submission = {.token = token, .time_us = now_us};
    /* The tables that the run has already may have to grow by half. */
    if (!check_room(tasks.left * DECODED_BYTES_PER_BYTE, error) ||
        !mt_workload_decode(batch, tasks, NULL, error) ||
        !check_room(table_bytes(workload) / 2 + table_bytes(batch) + copy_bytes(batch, tasks.left),
                    error)) {
        mt_workload_destroy(batch);
        return false;
    }
    uint32_t last_anonymous = name_anonymous(batch, workload, plan->last_anonymous);
    MT_EACH (def, batch->defs) {
        def->is_anonymous = false;
        def->submit_at_us = MT_MAX(def->submit_at_us, now_us);
    }
    mt_workload_encode(&submission.tasks, batch);
    mt_workload_destroy(batch);
    uint32_t first_def = (uint32_t)workload->defs.count;
    bool valid =
        mt_workload_decode(workload, mt_reader_of(submission.tasks.at, submission.tasks.count),
                           NULL, error) &&
        mt_plan_extend(plan, error);
    if (valid) {
        plan->last_anonymous = last_anonymous;
        mt_put_submission(journal, &submission);
        mt_plan_write_from(plan, first_def, journal);
    } else {
        mt_workload_drop_unlinked(workload);
    }
    MT_RELEASE(submission.tasks);
    return valid;
}
