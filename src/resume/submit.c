/* Adds submitted tasks to a live session. Tasks without an id are given a permanent number before
 * the submission is written to the journal, so a later session finds every task by its id.
 *
 * What a task has submitted in an earlier attempt may be submitted again. It is recognised by its
 * id. Without one, it is the first such definition that is the same, or else has the same command.
 */
#include "base/units.h"
#include "journal/migration.h"
#include "model/encoding.h"
#include "resume/standing.h"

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

/* Gives tasks without an id the one in `known`, if any, or else the numbers after `last` that are
 * no ids yet. Returns the last that it used. */
static uint32_t name_anonymous(struct mt_workload *batch, const struct mt_workload *workload,
                               const char *const *known, uint32_t last) {
    struct mt_map named = {0};
    MT_EACH (def, batch->defs)
        if (!def->is_anonymous)
            mt_map_put(&named, mt_hash_text(def->id), 0);
    MT_EACH (def, batch->defs) {
        char id[16];
        if (known[def - batch->defs.at])
            def->id = known[def - batch->defs.at];
        if (!def->is_anonymous || known[def - batch->defs.at])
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
    enum { TASK_BYTES = 20, DEF_BYTES = 500, EDGE_BYTES = 100 };
    return (size_t)workload->task_count * TASK_BYTES + workload->defs.count * DEF_BYTES +
           workload->edges.count * EDGE_BYTES;
}

/* An upper bound on what is copied from the encoding: texts, items and journal records. */
static size_t copy_bytes(const struct mt_workload *batch, size_t encoded_bytes) {
    enum { COPIES = 8, ITEM_BYTES = 100 };
    size_t bytes = encoded_bytes * COPIES;
    MT_EACH (def, batch->defs)
        bytes += def->array ? def->array->items.count * ITEM_BYTES : 0;
    MT_EACH (edge, batch->edges)
        bytes += edge->join ? (size_t)batch->defs.at[edge->to].task_count * ITEM_BYTES : 0;
    return bytes;
}

bool mt_session_has_submission(const struct mt_session *session, struct mt_reader tasks,
                               uint64_t token, uint64_t attempt) {
    return mt_map_get(&session->tokens, token) != MT_NONE ||
           (attempt > 0 &&
            mt_were_submitted_before_migration(session->identities, tasks, attempt > 1));
}

struct intake {
    struct mt_revisions *revisions;
    struct mt_workload *batch;
    struct mt_standing standing; /* that its definitions get */
    uint64_t *body_hashes;       /* by definition of the batch */
    uint32_t last_anonymous;
    struct mt_revision revision;
    MT_VEC(const char *) unchanged; /* ids */
    mt_buf changed;                 /* encoded */
    uint32_t replaced;
};

static uint64_t command_key(const struct mt_def *def) {
    return mt_hash_pair(mt_command_hash(mt_reader_of(def->command, def->command_size)),
                        mt_array_kind(def->array));
}

/* Whether the sender of this submission may replace the definition. */
static bool may_replace(const struct intake *intake, uint32_t def) {
    if (def == MT_NONE || intake->standing.submitter == MT_NONE)
        return false;
    const struct mt_standing *standing = mt_standing_of(intake->revisions, def);
    if (standing->submitter == intake->standing.submitter)
        return standing->attempt != intake->standing.attempt;
    return standing->has_unknown_sender || (standing->holds & MT_HELD_FOR_SUBMITTER);
}

/* `earlier` has the definitions with a number for an id, by a key and how often it came before. */
static void index_earlier(const struct intake *intake) {
    struct mt_revisions *revisions = intake->revisions;
    struct mt_submitter *submitter = &revisions->submitters.at[intake->standing.submitter];
    if (submitter->indexed_attempt == intake->standing.attempt)
        return;
    submitter->indexed_attempt = intake->standing.attempt;
    mt_map_release(&submitter->earlier);
    mt_map_release(&submitter->earlier_counts);
    mt_map_release(&submitter->earlier_taken);
    MT_EACH (id, submitter->defs) {
        const struct mt_def *def = &revisions->workload->defs.at[*id];
        if (!mt_submitter_owns(revisions, intake->standing.submitter, *id) ||
            mt_id_as_number(def->id) == 0)
            continue;
        uint64_t keys[] = {mt_standing_of(revisions, *id)->body_hash, command_key(def)};
        for (size_t i = 0; i < MT_COUNT_OF(keys); i++)
            mt_map_put(&submitter->earlier,
                       mt_hash_pair(keys[i], mt_map_tally(&submitter->earlier_counts, keys[i])),
                       *id);
    }
}

/* Returns the id of the next earlier definition with this key that is not in `taken`, or NULL. */
static const char *take_earlier(const struct intake *intake, uint64_t key, struct mt_map *taken) {
    const struct mt_workload *workload = intake->revisions->workload;
    struct mt_submitter *submitter = &intake->revisions->submitters.at[intake->standing.submitter];
    while (mt_map_get(&submitter->earlier_counts, key) != MT_NONE) {
        uint32_t def = mt_map_get(&submitter->earlier,
                                  mt_hash_pair(key, mt_map_tally(&submitter->earlier_taken, key)));
        if (def == MT_NONE)
            break;
        const char *id = workload->defs.at[def].id;
        if (may_replace(intake, mt_workload_def_named(workload, id)) &&
            mt_map_tally(taken, mt_hash_text(id)) == 0)
            return id;
    }
    return NULL;
}

static void recognise_anonymous(const struct intake *intake, const char **known) {
    const struct mt_def *defs = intake->batch->defs.at;
    const struct mt_submitter *submitter =
        &intake->revisions->submitters.at[intake->standing.submitter];
    index_earlier(intake);
    struct mt_map taken = {0};
    MT_EACH (def, intake->batch->defs)
        if (!def->is_anonymous)
            mt_map_tally(&taken, mt_hash_text(def->id));
    for (size_t i = 0; i < intake->batch->defs.count; i++)
        if (defs[i].is_anonymous)
            known[i] = take_earlier(intake, intake->body_hashes[i], &taken);
    for (size_t i = 0; i < intake->batch->defs.count; i++) {
        if (!defs[i].is_anonymous || known[i])
            continue;
        /* Of several arrays with one command, this might take one that is submitted later. */
        uint64_t key = command_key(&defs[i]);
        if (!defs[i].array || mt_map_get(&submitter->earlier, mt_hash_pair(key, 1)) == MT_NONE)
            known[i] = take_earlier(intake, key, &taken);
    }
    mt_map_release(&taken);
}

static void name_tasks(struct intake *intake, int64_t now_us) {
    struct mt_workload *batch = intake->batch;
    intake->body_hashes = mt_alloc(batch->defs.count, sizeof *intake->body_hashes);
    for (size_t i = 0; i < batch->defs.count; i++)
        intake->body_hashes[i] = mt_def_body_hash(batch, &batch->defs.at[i]);
    const char **known = (const char **)mt_alloc(batch->defs.count, sizeof *known);
    if (intake->standing.submitter != MT_NONE)
        recognise_anonymous(intake, known);
    intake->last_anonymous =
        name_anonymous(batch, intake->revisions->workload, known, intake->last_anonymous);
    free((void *)known);
    MT_EACH (def, batch->defs) {
        def->is_anonymous = false;
        def->submit_at_us = MT_MAX(def->submit_at_us, now_us);
    }
}

static bool is_unchanged(const struct intake *intake, size_t index, uint32_t old) {
    const struct mt_workload *workload = intake->revisions->workload;
    return mt_standing_of(intake->revisions, old)->body_hash == intake->body_hashes[index] &&
           !mt_def_flaw(&workload->defs.at[old]) &&
           mt_def_edges_hash(workload, &workload->defs.at[old]) ==
               mt_def_edges_hash(intake->batch, &intake->batch->defs.at[index]);
}

/* An id that may not be replaced stays among the changed, to be refused as a duplicate. */
static void compare_with_run(struct intake *intake) {
    struct mt_revisions *revisions = intake->revisions;
    struct mt_map seen = {0};
    mt_put_text_field(&intake->changed, MT_FIELD_SOURCE, intake->batch->parts.at[0].source);
    for (size_t i = 0; i < intake->batch->defs.count; i++) {
        const struct mt_def *def = &intake->batch->defs.at[i];
        struct mt_standing standing = intake->standing;
        uint32_t old = mt_workload_def_named(revisions->workload, def->id);
        if (mt_map_get(&revisions->overridden, mt_override_key(def->id, standing.submitter)) !=
            MT_NONE)
            continue;
        if (may_replace(intake, old) && mt_map_tally(&seen, old) == 0)
            standing.predecessor = old;
        if (standing.predecessor != MT_NONE && is_unchanged(intake, i, old)) {
            MT_PUSH(intake->unchanged, def->id);
            continue;
        }
        intake->replaced += standing.predecessor != MT_NONE;
        standing.body_hash = intake->body_hashes[i];
        MT_PUSH(intake->revision.standings, standing);
        mt_def_encode(&intake->changed, intake->batch, def);
    }
    mt_map_release(&seen);
}

/* The token of a submission whose sender is unknown says that all of it is in the run. */
static void take_over(struct mt_revisions *revisions, uint32_t def) {
    struct mt_standing *standing = mt_standing_of(revisions, def);
    if (standing->has_unknown_sender)
        mt_map_remove(&revisions->session->tokens, standing->round);
    standing->has_unknown_sender = false;
}

static void confirm(const struct intake *intake, const char *id) {
    struct mt_revisions *revisions = intake->revisions;
    uint32_t def = mt_workload_def_named(revisions->workload, id);
    if (def == MT_NONE)
        return;
    take_over(revisions, def);
    struct mt_standing *standing = mt_standing_of(revisions, def);
    if (standing->submitter != intake->standing.submitter)
        MT_PUSH(revisions->submitters.at[intake->standing.submitter].defs, def);
    standing->submitter = intake->standing.submitter;
    standing->round = intake->standing.round;
    standing->attempt = intake->standing.attempt;
    mt_plan_recheck(revisions, def);
    mt_let_go(revisions, def, MT_HELD_FOR_SUBMITTER);
}

static bool take_in(struct intake *intake, struct mt_submission *submission,
                    struct mt_submitted *outcome, struct mt_error *error) {
    struct mt_revisions *revisions = intake->revisions;
    name_tasks(intake, submission->time_us);
    compare_with_run(intake);
    *outcome = (struct mt_submitted){
        (uint32_t)revisions->workload->defs.count, (uint32_t)intake->revision.standings.count,
        intake->replaced, (uint32_t)(intake->batch->defs.count - intake->revision.standings.count)};
    mt_workload_encode(&submission->tasks, intake->batch);
    if (!mt_workload_decode(revisions->workload,
                            mt_reader_of(intake->changed.at, intake->changed.count), NULL, error)) {
        mt_workload_drop_unresolved(revisions->workload);
        return false;
    }
    for (size_t id = outcome->first_def; id < revisions->workload->defs.count; id++)
        revisions->workload->defs.at[id].is_attached = submission->sender.kind == MT_SENT_ATTACHED;
    if (!mt_revise(revisions, &intake->revision, error))
        return false;
    revisions->session->identities->last_anonymous = intake->last_anonymous;
    for (uint32_t id = outcome->first_def; id < outcome->first_def + outcome->added; id++) {
        if (mt_standing_of(revisions, id)->predecessor == MT_NONE)
            continue;
        take_over(revisions, mt_standing_of(revisions, id)->predecessor);
        mt_plan_recheck(revisions, id);
    }
    MT_EACH (id, intake->unchanged)
        confirm(intake, *id);
    if (submission->sender.kind == MT_SENT_FROM_OUTSIDE)
        mt_map_put(&revisions->session->tokens, submission->token, 0);
    mt_receipts_add(&revisions->session->receipts, submission);
    return true;
}

static struct mt_sender note_sender(struct intake *intake, struct mt_submitting attempt) {
    struct mt_revisions *revisions = intake->revisions;
    if (attempt.task == MT_NONE)
        return (struct mt_sender){.kind = MT_SENT_FROM_OUTSIDE};
    intake->standing.submitter = mt_submitter_for(revisions, attempt.task);
    intake->standing.attempt = attempt.attempt;
    intake->standing.round = mt_round_of(revisions, attempt);
    intake->revision.sender_def = mt_workload_def_of(revisions->workload, attempt.task);
    const struct mt_submitter *submitter = &revisions->submitters.at[intake->standing.submitter];
    return (struct mt_sender){MT_SENT_BY_TASK, submitter->key, submitter->element,
                              intake->standing.round};
}

static bool submit(struct mt_revisions *revisions, struct mt_reader tasks, uint64_t token,
                   struct mt_submitting sender, bool is_attached, int64_t now_us,
                   struct mt_submitted *outcome, struct mt_error *error) {
    struct mt_submission submission = {.token = token, .time_us = now_us};
    struct intake intake = {
        .revisions = revisions,
        .batch = mt_workload_create(""),
        .standing = MT_NO_STANDING,
        .last_anonymous = revisions->session->identities->last_anonymous,
        .revision = {.sender_def = MT_NONE, .submission = &submission, .now_us = now_us}};
    submission.sender = note_sender(&intake, sender);
    if (is_attached)
        submission.sender.kind = MT_SENT_ATTACHED;
    /* The tables that the run has already may have to grow by half. */
    bool valid = check_room(tasks.left * DECODED_BYTES_PER_BYTE, error) &&
                 mt_workload_decode(intake.batch, tasks, NULL, error) &&
                 check_room(table_bytes(revisions->workload) / 2 + table_bytes(intake.batch) +
                                copy_bytes(intake.batch, tasks.left),
                            error) &&
                 take_in(&intake, &submission, outcome, error);
    if (!valid && sender.task != MT_NONE)
        revisions->submitters.at[intake.standing.submitter].indexed_attempt = 0;
    mt_workload_destroy(intake.batch);
    free(intake.body_hashes);
    MT_RELEASE(intake.revision.standings);
    MT_RELEASE(intake.unchanged);
    MT_RELEASE(intake.changed);
    MT_RELEASE(submission.tasks);
    return valid;
}

bool mt_revisions_submit(struct mt_revisions *revisions, struct mt_reader tasks, uint64_t token,
                         struct mt_submitting sender, int64_t now_us, struct mt_submitted *outcome,
                         struct mt_error *error) {
    return submit(revisions, tasks, token, sender, false, now_us, outcome, error);
}

bool mt_revisions_attach_tasks(struct mt_revisions *revisions, struct mt_reader tasks,
                               uint64_t token, int64_t now_us, struct mt_submitted *outcome,
                               struct mt_error *error) {
    return submit(revisions, tasks, token, (struct mt_submitting){.task = MT_NONE}, true, now_us,
                  outcome, error);
}

void mt_revisions_detach_tasks(struct mt_revisions *revisions, const struct mt_span *spans,
                               size_t count, int64_t now_us) {
    struct mt_revision revision = {.sender_def = MT_NONE, .now_us = now_us};
    for (size_t i = 0; i < count; i++)
        if (!revisions->workload->defs.at[spans[i].def].is_withdrawn &&
            revisions->workload->defs.at[spans[i].def].first_out == MT_NONE)
            MT_PUSH(revision.leaving, spans[i].def);
    if (revision.leaving.count > 0)
        mt_revise(revisions, &revision, &(struct mt_error){0});
}
