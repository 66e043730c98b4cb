/* Adds submitted tasks to a live session. Tasks without an id are given a permanent number before
 * the submission is written to the journal, so a later session finds every task by its id. */
#include "base/hash.h"
#include "base/units.h"
#include "journal/definitions.h"
#include "journal/migration.h"
#include "journal/submissions.h"
#include "model/encoding.h"
#include "resume/session.h"

#include <stdio.h>
#include <string.h>

enum { DECODED_BYTES_PER_BYTE = 16 };

/* A dependency names a task without an id by its position. This puts the new id in its place. */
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

/* Gives tasks without an id the numbers after `last` that are no ids yet. Returns the last that it
 * used. */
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
        while (mt_workload_def_named(workload, id) != MT_NONE ||
               mt_map_get(&named, mt_hash_text(id)) != MT_NONE);
        def->id = mt_arena_text(&batch->arena, id, strlen(id));
    }
    follow_new_names(batch);
    mt_map_release(&named);
    return last;
}

/* A failed allocation ends the process, so a live run checks beforehand that there is room. */
static bool check_room(size_t bytes, struct mt_error *error) {
    enum { SPARE_BYTES = 16 << 20 }; /* for the run to go on with */
    return mt_has_room_for(bytes + SPARE_BYTES) ||
           mt_fail(error,
                   "out of memory: these tasks need up to %s, more than the run's rank 0 has left; "
                   "none was added",
                   mt_show_size((int64_t)(bytes + SPARE_BYTES)).text);
}

/* An upper bound on what the tables of the workload, the identities and the core hold for these
 * tasks. */
static size_t table_bytes(const struct mt_workload *workload) {
    enum { TASK_BYTES = 20, DEF_BYTES = 400, EDGE_BYTES = 100 };
    return (size_t)workload->task_count * TASK_BYTES + workload->defs.count * DEF_BYTES +
           workload->edges.count * EDGE_BYTES;
}

/* An upper bound on what is copied from the encoding: texts, items and journal records. */
static size_t copy_bytes(const struct mt_workload *batch, size_t encoded_bytes) {
    enum { COPIES = 6, ITEM_BYTES = 100 };
    size_t bytes = encoded_bytes * COPIES;
    MT_EACH (def, batch->defs)
        bytes += def->array ? def->array->items.count * ITEM_BYTES : 0;
    MT_EACH (edge, batch->edges)
        bytes += edge->join ? (size_t)batch->defs.at[edge->to].task_count * ITEM_BYTES : 0;
    return bytes;
}

/* Gives the tasks their ids and submission times, and encodes them again. */
static bool prepare(const struct mt_workload *workload, struct mt_reader tasks,
                    uint32_t *last_anonymous, struct mt_submission *submission,
                    struct mt_error *error) {
    struct mt_workload *batch = mt_workload_create("");
    /* The tables that the run has already may have to grow by half. */
    bool valid =
        check_room(tasks.left * DECODED_BYTES_PER_BYTE, error) &&
        mt_workload_decode(batch, tasks, NULL, error) &&
        check_room(table_bytes(workload) / 2 + table_bytes(batch) + copy_bytes(batch, tasks.left),
                   error);
    if (valid) {
        *last_anonymous = name_anonymous(batch, workload, *last_anonymous);
        MT_EACH (def, batch->defs) {
            def->is_anonymous = false;
            def->submit_at_us = MT_MAX(def->submit_at_us, submission->time_us);
        }
        mt_workload_encode(&submission->tasks, batch);
    }
    mt_workload_destroy(batch);
    return valid;
}

bool mt_session_has_submission(const struct mt_session *session, struct mt_reader tasks,
                               uint64_t token, uint64_t attempt) {
    return mt_map_get(&session->tokens, token) != MT_NONE ||
           (attempt > 0 &&
            mt_were_submitted_before_migration(session->identities, tasks, attempt > 1));
}

bool mt_session_submit(struct mt_session *session, struct mt_reader tasks, uint64_t token,
                       int64_t now_us, mt_buf *journal, struct mt_error *error) {
    struct mt_identities *identities = session->identities;
    struct mt_workload *workload = identities->workload;
    struct mt_submission submission = {.token = token, .time_us = now_us};
    uint32_t first_def = (uint32_t)workload->defs.count,
             last_anonymous = identities->last_anonymous;
    bool valid =
        prepare(workload, tasks, &last_anonymous, &submission, error) &&
        mt_workload_decode(workload, mt_reader_of(submission.tasks.at, submission.tasks.count),
                           NULL, error) &&
        mt_identities_extend(identities, session->number, error);
    if (valid) {
        identities->last_anonymous = last_anonymous;
        mt_map_put(&session->tokens, token, 0);
        mt_put_submission(journal, &submission);
        struct mt_new_journal in_memory = {.fd = -1, .pending = *journal};
        mt_put_definitions(&in_memory, identities, first_def);
        *journal = in_memory.pending;
    } else {
        mt_workload_drop_unresolved(workload);
    }
    MT_RELEASE(submission.tasks);
    return valid;
}
