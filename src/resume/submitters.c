#include "model/encoding.h"
#include "model/extras.h"
#include "model/withdrawal.h"
#include "resume/standing.h"

#include <string.h>

static uint32_t submitter_at(struct mt_revisions *revisions, uint64_t key, uint64_t element) {
    uint32_t index = mt_map_get(&revisions->submitter_by_place, mt_place(key, element));
    if (index != MT_NONE)
        return index;
    index = (uint32_t)revisions->submitters.count;
    mt_map_put(&revisions->submitter_by_place, mt_place(key, element), index);
    MT_PUSH(revisions->submitters,
            (struct mt_submitter){.key = key, .element = element, .task = MT_NONE});
    return index;
}

uint32_t mt_submitter_for(struct mt_revisions *revisions, uint32_t task) {
    const struct mt_identities *identities = revisions->session->identities;
    uint32_t def = mt_workload_def_of(revisions->workload, task);
    uint32_t index = submitter_at(revisions, identities->defs.at[def].key,
                                  mt_task_element(identities, def, task));
    revisions->submitters.at[index].task = task;
    mt_map_put(&revisions->submitter_by_task, task, index);
    return index;
}

uint64_t mt_round_of(const struct mt_revisions *revisions, struct mt_submitting attempt) {
    const struct mt_identities *identities = revisions->session->identities;
    uint32_t def = mt_workload_def_of(revisions->workload, attempt.task);
    uint64_t generation = mt_task_generation(identities, def, attempt.task);
    return mt_hash_pair(mt_task_fingerprint(identities, def, attempt.task),
                        generation << 32 |
                            (attempt.first_part ? attempt.first_part : attempt.attempt));
}

uint64_t mt_override_key(const char *id, uint32_t submitter) {
    return mt_hash_pair(mt_hash_text(id), submitter);
}

static bool restore_one(struct mt_revisions *revisions, const struct mt_submission *submission,
                        const struct mt_map *in_file, struct mt_error *error) {
    struct mt_workload *workload = revisions->workload;
    struct mt_reader tasks = mt_reader_of(submission->tasks.at, submission->tasks.count);
    struct mt_sender sender = submission->sender;
    struct mt_standing standing = MT_NO_STANDING;
    standing.has_unknown_sender = sender.kind == MT_SENT_UNKNOWN;
    standing.round = standing.has_unknown_sender ? submission->token : sender.round;
    if (sender.kind == MT_SENT_BY_TASK)
        standing.submitter = submitter_at(revisions, sender.key, sender.element);
    uint32_t id = (uint32_t)workload->defs.count;
    if (!mt_workload_decode(workload, tasks, in_file, error))
        return false;
    for (; id < workload->defs.count; id++) {
        workload->defs.at[id].is_attached = sender.kind == MT_SENT_ATTACHED;
        standing.body_hash = mt_def_body_hash(workload, &workload->defs.at[id]);
        *mt_standing_of(revisions, id) = standing;
    }
    for (const char *name; sender.kind == MT_SENT_BY_TASK && (name = mt_next_submitted_id(&tasks));)
        if (mt_map_get(in_file, mt_hash_text(name)) != MT_NONE)
            mt_map_put(&revisions->overridden, mt_override_key(name, standing.submitter), 0);
    return true;
}

bool mt_revisions_restore(struct mt_revisions *revisions, const mt_submissions *submissions,
                          struct mt_error *error) {
    struct mt_workload *workload = revisions->workload;
    struct mt_map in_file = {0};
    MT_EACH (def, workload->defs)
        if (submissions->count > 0 && !def->is_anonymous)
            mt_map_put(&in_file, mt_hash_text(def->id), 0);
    bool valid = true;
    MT_EACH (submission, *submissions)
        valid = valid && restore_one(revisions, submission, &in_file, error);
    mt_map_release(&in_file);
    /* Only a run that starts lets a submitter put right what no longer fits. */
    for (size_t id = 0; revisions->submitters.count > 0 && id < workload->defs.count; id++)
        workload->defs.at[id].may_be_flawed = workload->defs.at[id].is_submitted;
    return valid;
}

static void locate_submitters(struct mt_revisions *revisions) {
    const struct mt_identities *identities = revisions->session->identities;
    struct mt_map keys = {0};
    MT_EACH (submitter, revisions->submitters) {
        submitter->task = MT_NONE;
        mt_map_put(&keys, submitter->key, 0);
    }
    for (uint32_t id = 0; id < identities->defs.count; id++) {
        const struct mt_def *def = &revisions->workload->defs.at[id];
        uint64_t key = identities->defs.at[id].key;
        if (mt_map_get(&keys, key) == MT_NONE || def->is_stand_in)
            continue;
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            uint32_t index = mt_map_get(&revisions->submitter_by_place,
                                        mt_place(key, mt_task_element(identities, id, task)));
            if (index != MT_NONE)
                revisions->submitters.at[index].task = task;
        }
    }
    mt_map_release(&keys);
}

static void put_to_sleep(struct mt_revisions *revisions, uint32_t def, uint64_t submitter_key) {
    struct mt_identities *identities = revisions->session->identities;
    const char *id = revisions->workload->defs.at[def].id;
    MT_PUSH(revisions->dormant, (struct mt_dormant){submitter_key, id});
    mt_map_put(&revisions->dormant_keys, submitter_key, 0);
    identities->last_anonymous = MT_MAX(identities->last_anonymous, mt_id_as_number(id));
}

/* A submitter nearly always comes before what it submitted, so this takes two passes. */
static void find_dormant(struct mt_revisions *revisions, bool *is_dormant) {
    for (size_t known = SIZE_MAX; known != revisions->dormant.count;) {
        known = revisions->dormant.count;
        for (uint32_t id = 0; id < revisions->standings.count; id++) {
            if (is_dormant[id] || revisions->standings.at[id].submitter == MT_NONE)
                continue;
            const struct mt_submitter *submitter =
                &revisions->submitters.at[revisions->standings.at[id].submitter];
            is_dormant[id] = submitter->task == MT_NONE ||
                             is_dormant[mt_workload_def_of(revisions->workload, submitter->task)];
            if (is_dormant[id])
                put_to_sleep(revisions, id, submitter->key);
        }
    }
}

bool mt_revisions_find_submitters(struct mt_revisions *revisions) {
    if (revisions->submitters.count == 0)
        return false;
    locate_submitters(revisions);
    bool *is_dormant = mt_alloc(revisions->workload->defs.count, sizeof *is_dormant);
    find_dormant(revisions, is_dormant);
    if (revisions->dormant.count > 0) {
        size_t kept = 0;
        for (size_t id = 0; id < revisions->standings.count; id++)
            if (!is_dormant[id])
                revisions->standings.at[kept++] = revisions->standings.at[id];
        revisions->standings.count = kept;
        mt_workload_remove(revisions->workload, is_dormant);
        mt_identities_remove(revisions->session->identities, is_dormant);
        locate_submitters(revisions);
    }
    free(is_dormant);
    for (uint32_t id = 0; id < revisions->standings.count; id++)
        if (revisions->standings.at[id].submitter != MT_NONE)
            MT_PUSH(revisions->submitters.at[revisions->standings.at[id].submitter].defs, id);
    for (uint32_t index = 0; index < revisions->submitters.count; index++)
        if (revisions->submitters.at[index].task != MT_NONE)
            mt_map_put(&revisions->submitter_by_task, revisions->submitters.at[index].task, index);
    return revisions->dormant.count > 0;
}

uint32_t *mt_revisions_list_submitters(const struct mt_revisions *revisions) {
    if (revisions->submitters.count == 0)
        return NULL;
    uint32_t *tasks = mt_alloc(revisions->workload->defs.count, sizeof *tasks);
    for (size_t id = 0; id < revisions->workload->defs.count; id++) {
        uint32_t index =
            id < revisions->standings.count ? revisions->standings.at[id].submitter : MT_NONE;
        tasks[id] = index == MT_NONE ? MT_NONE : revisions->submitters.at[index].task;
    }
    return tasks;
}

/* By task: the first of the attempts that it will continue. */
static struct mt_map first_parts_of(const struct mt_carried *carried) {
    struct mt_map first_parts = {0};
    struct mt_attempt_record attempt;
    for (struct mt_reader in = mt_reader_of(carried->parts.at, carried->parts.count);
         mt_next_attempt(&in, &attempt);)
        if (mt_map_get(&first_parts, attempt.task) == MT_NONE)
            mt_map_put(&first_parts, attempt.task, attempt.attempt);
    return first_parts;
}

static void hold_for_submitters(struct mt_revisions *revisions, bool is_handover) {
    struct mt_map first_parts = first_parts_of(&revisions->session->carried);
    for (uint32_t index = 0; index < revisions->submitters.count; index++) {
        const struct mt_submitter *submitter = &revisions->submitters.at[index];
        if (submitter->task == MT_NONE)
            continue;
        struct mt_past past = mt_sched_task(revisions->sched, submitter->task);
        if (past.state == MT_SUCCEEDED)
            continue;
        uint32_t first_part = mt_map_get(&first_parts, submitter->task);
        /* After a handover its last attempt may still run. */
        bool runs_again = past.state == MT_WAITING &&
                          mt_map_get(&revisions->session->unended, submitter->task) == MT_NONE;
        uint64_t round = mt_round_of(
            revisions, (struct mt_submitting){submitter->task, past.attempts + runs_again,
                                              first_part == MT_NONE ? 0 : first_part});
        /* An attempt that began unrecorded has the number of the next one. */
        bool starts_over = runs_again && first_part == MT_NONE;
        /* What it submitted under the last leader may be running, and goes on as after a retry. */
        uint64_t last_round =
            mt_round_of(revisions, (struct mt_submitting){submitter->task, past.attempts, 0});
        MT_EACH (def, submitter->defs) {
            uint64_t own = mt_standing_of(revisions, *def)->round;
            if ((!starts_over && own == round) || (is_handover && own == last_round))
                continue;
            mt_standing_of(revisions, *def)->round = 0;
            mt_hold(revisions, *def, MT_HELD_FOR_SUBMITTER);
        }
        mt_await_submitter(revisions, index);
    }
    mt_map_release(&first_parts);
}

void mt_revisions_begin(struct mt_revisions *revisions, struct mt_sched *sched, bool reads_lists,
                        bool is_handover) {
    revisions->sched = sched;
    revisions->reads_lists = reads_lists;
    hold_for_submitters(revisions, is_handover);
    /* The elements of a submitted array come from the journal, which may be behind its list. */
    for (uint32_t id = 0; id < revisions->workload->defs.count; id++)
        mt_hold_if_unfit(revisions, id, !revisions->workload->defs.at[id].is_submitted);
}

void mt_revisions_note_lost_order(struct mt_revisions *revisions, uint32_t task) {
    uint32_t index = mt_map_get(&revisions->submitter_by_task, task);
    if (index == MT_NONE)
        return;
    struct mt_submitter *submitter = &revisions->submitters.at[index];
    uint32_t attempt = mt_sched_task(revisions->sched, task).attempts + 1;
    uint64_t round = mt_round_of(revisions, (struct mt_submitting){task, attempt, 0});
    submitter->indexed_attempt = 0;
    MT_EACH (def, submitter->defs) {
        struct mt_standing *standing = mt_standing_of(revisions, *def);
        if (standing->submitter != index)
            continue;
        standing->attempt = 0;
        standing->round = standing->round == round ? 0 : standing->round;
    }
}

mt_ids mt_revisions_submitted_by(struct mt_revisions *revisions, struct mt_submitting attempt) {
    mt_ids defs = {0};
    uint32_t index = mt_map_get(&revisions->submitter_by_task, attempt.task);
    if (index == MT_NONE)
        return defs;
    uint64_t round = mt_round_of(revisions, attempt);
    MT_EACH (id, revisions->submitters.at[index].defs)
        if (mt_submitter_owns(revisions, index, *id) &&
            mt_standing_of(revisions, *id)->round == round)
            MT_PUSH(defs, *id);
    return defs;
}

/* Of an attempt in several parts, it is not known which has submitted what. */
void mt_revisions_note_adoption(struct mt_revisions *revisions, struct mt_submitting attempt) {
    mt_ids defs =
        attempt.first_part == 0 ? mt_revisions_submitted_by(revisions, attempt) : (mt_ids){0};
    MT_EACH (id, defs)
        mt_standing_of(revisions, *id)->attempt = attempt.attempt;
    MT_RELEASE(defs);
}

void mt_revisions_add_submitted_files(struct mt_revisions *revisions, struct mt_submitting attempt,
                                      mt_buf *paths) {
    mt_ids defs = mt_revisions_submitted_by(revisions, attempt);
    const char *last_source = NULL;
    MT_EACH (id, defs) {
        const struct mt_def *def = &revisions->workload->defs.at[*id];
        const char *source = mt_def_source(revisions->workload, def);
        /* `submit` puts a slash into the name of a file, and other sources have none. */
        if (source != last_source && strchr(source, '/'))
            mt_words_add(paths, source);
        last_source = source;
        if (def->extras)
            mt_buf_add(paths, def->extras->lists.at, def->extras->lists.size);
    }
    MT_RELEASE(defs);
}

uint32_t mt_revisions_drop_unsubmitted(struct mt_revisions *revisions, struct mt_submitting attempt,
                                       mt_def_test_fn *leaves, void *context, int64_t now_us) {
    uint32_t index = mt_map_get(&revisions->submitter_by_task, attempt.task), left = 0;
    if (index == MT_NONE)
        return 0;
    struct mt_revision revision = {.sender_def = MT_NONE, .now_us = now_us};
    uint64_t round = mt_round_of(revisions, attempt);
    MT_EACH (def, revisions->submitters.at[index].defs) {
        if (!mt_submitter_owns(revisions, index, *def) ||
            mt_standing_of(revisions, *def)->round == round ||
            (leaves && !leaves(context, &revisions->workload->defs.at[*def])))
            continue;
        MT_PUSH(revision.leaving, *def);
        left += revisions->workload->defs.at[*def].task_count;
    }
    struct mt_error unused;
    return revision.leaving.count > 0 && mt_revise(revisions, &revision, &unused) ? left : 0;
}
