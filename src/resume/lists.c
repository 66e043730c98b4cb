#include "model/encoding.h"
#include "model/withdrawal.h"
#include "resume/standing.h"

#include <string.h>

/* Returns MT_SUCCEEDED if the list is due, and MT_FAILED if it never will be. */
static enum mt_state readiness_of(struct mt_revisions *revisions, uint32_t id) {
    const struct mt_def *def = &revisions->workload->defs.at[id];
    uint8_t holds = mt_standing_of(revisions, id)->holds;
    if (def->is_withdrawn || !(holds & MT_HELD_FOR_LIST) ||
        (def->is_stand_in && mt_sched_task(revisions->sched, def->first_task).state != MT_WAITING))
        return MT_FAILED;
    return holds & MT_HELD_FOR_SUBMITTER ? MT_WAITING : mt_list_state(revisions, id);
}

uint32_t mt_revisions_next_list(struct mt_revisions *revisions) {
    uint32_t next = MT_NONE;
    size_t kept = 0;
    MT_EACH (def, revisions->unread) {
        enum mt_state readiness = next == MT_NONE ? readiness_of(revisions, *def) : MT_WAITING;
        if (readiness == MT_SUCCEEDED)
            next = *def;
        if (readiness != MT_FAILED)
            revisions->unread.at[kept++] = *def;
    }
    revisions->unread.count = kept;
    return next;
}

/* Gives the definition that was added last the name and the origin of the one that it replaces. */
static void put_in_place_of(struct mt_workload *workload, uint32_t old) {
    struct mt_def *def = &MT_LAST(workload->defs);
    const struct mt_def *was = &workload->defs.at[old];
    MT_PUSH(workload->parts,
            (struct mt_part){(uint32_t)workload->defs.count - 1, mt_def_source(workload, was)});
    def->id = was->id;
    def->line = was->line;
    def->submit_at_us = MT_MAX(def->submit_at_us, was->submit_at_us);
    def->is_anonymous = was->is_anonymous;
    def->is_submitted = was->is_submitted;
    def->may_be_flawed = true;
}

static struct mt_revision revision_of(struct mt_revisions *revisions, uint32_t old,
                                      uint64_t body_hash, int64_t now_us) {
    struct mt_revision revision = {
        .sender_def = MT_NONE, .has_fresh_lists = true, .now_us = now_us};
    MT_PUSH(revision.standings, *mt_standing_of(revisions, old));
    revision.standings.at[0].predecessor = old;
    revision.standings.at[0].body_hash = body_hash;
    return revision;
}

static struct mt_sender sender_of(const struct mt_revisions *revisions,
                                  const struct mt_standing *standing) {
    if (standing->submitter == MT_NONE)
        return (struct mt_sender){.kind = MT_SENT_FROM_OUTSIDE};
    const struct mt_submitter *submitter = &revisions->submitters.at[standing->submitter];
    return (struct mt_sender){MT_SENT_BY_TASK, submitter->key, submitter->element, standing->round};
}

static bool replace(struct mt_revisions *revisions, uint32_t old, struct mt_workload *read,
                    int64_t now_us, struct mt_error *error) {
    struct mt_workload *workload = revisions->workload;
    /* The run may know its dependencies by other names than its text has. */
    read->defs.at[0].edge_count = 0;
    mt_buf encoded = {0};
    mt_workload_encode(&encoded, read);
    mt_workload_repeat_edges(workload, old);
    bool valid = mt_workload_decode(workload, mt_reader_of(encoded.at, encoded.count), NULL, error);
    MT_RELEASE(encoded);
    if (!valid) {
        mt_workload_drop_unresolved(workload);
        return false;
    }
    put_in_place_of(workload, old);
    const struct mt_def *def = &MT_LAST(workload->defs);
    struct mt_revision revision = revision_of(
        revisions, old, def->is_submitted ? mt_def_body_hash(workload, def) : 0, now_us);
    struct mt_submission submission = {.time_us = now_us,
                                       .sender = sender_of(revisions, revision.standings.at)};
    if (def->is_submitted) {
        mt_put_text_field(&submission.tasks, MT_FIELD_SOURCE, mt_def_source(workload, def));
        mt_def_encode(&submission.tasks, workload, def);
        revision.submission = &submission;
    }
    valid = mt_revise(revisions, &revision, error);
    MT_RELEASE(submission.tasks);
    return valid;
}

/* The elements of an earlier list are not what failed, so a stand-in fails in their place. */
static void fail(struct mt_revisions *revisions, uint32_t id, const char *cause, int64_t now_us) {
    struct mt_workload *workload = revisions->workload;
    const struct mt_def *def = &workload->defs.at[id];
    if (!def->is_stand_in) {
        struct mt_extras extras = {.lists = def->extras->lists,
                                   .recipe = def->extras->recipe,
                                   .unread = mt_arena_text(&workload->arena, cause, strlen(cause)),
                                   .fields = mt_reader_of(def->command, def->command_size)};
        struct mt_draft draft = mt_draft_default();
        draft.extras = mt_arena_copy(&workload->arena, &extras, sizeof extras);
        uint32_t stand_in = (uint32_t)workload->defs.count;
        struct mt_error unused;
        mt_workload_repeat_edges(workload, id);
        if (mt_workload_add(workload, &draft, &unused)) {
            put_in_place_of(workload, id);
            struct mt_revision revision = revision_of(revisions, id, 0, now_us);
            id = mt_revise(revisions, &revision, &unused) ? stand_in : id;
        }
        mt_workload_drop_unresolved(workload);
    }
    struct mt_standing *standing = mt_standing_of(revisions, id);
    standing->holds = (uint8_t)((standing->holds & ~MT_HELD_FOR_LIST) | MT_HELD_FOR_FLAW);
    standing->body_hash = 0;
    mt_give_up(revisions, id, cause);
}

uint32_t mt_revisions_take_list(struct mt_revisions *revisions, uint32_t id,
                                struct mt_workload *read, const char *failure, int64_t now_us) {
    if (readiness_of(revisions, id) != MT_SUCCEEDED)
        return MT_NONE;
    if (read && revisions->workload->defs.at[id].is_submitted &&
        mt_def_body_hash(read, read->defs.at) == mt_standing_of(revisions, id)->body_hash) {
        mt_let_go(revisions, id, MT_HELD_FOR_LIST);
        return id;
    }
    uint32_t array = (uint32_t)revisions->workload->defs.count;
    struct mt_error error;
    if (read && replace(revisions, id, read, now_us, &error))
        return array;
    fail(revisions, id, read ? error.text : failure, now_us);
    return MT_NONE;
}
