#include "journal/definitions.h"
#include "journal/withdrawals.h"
#include "model/file_index.h"
#include "model/withdrawal.h"
#include "resume/standing.h"

struct change {
    struct mt_revisions *revisions;
    struct mt_revision *revision;
    uint32_t first_def, first_copy;
    mt_ids gone;
    struct mt_map successors; /* by definition that is gone, if it has one */
    mt_ids orphans;           /* what the tasks that are gone had submitted */
};

static void withdraw(struct change *change, uint32_t def) {
    if (def == MT_NONE || change->revisions->workload->defs.at[def].is_withdrawn)
        return;
    mt_workload_set_withdrawn(change->revisions->workload, def, true);
    MT_PUSH(change->gone, def);
}

/* Withdraws all that wait for the definitions in `gone`, from that place on. */
static void withdraw_dependents(struct change *change, size_t next) {
    mt_ids dependents = {0};
    for (; next < change->gone.count; next++) {
        dependents.count = 0;
        mt_def_list_dependents(change->revisions->workload, change->gone.at[next], &dependents);
        MT_EACH (def, dependents)
            withdraw(change, *def);
    }
    MT_RELEASE(dependents);
}

static bool has_lost_sender(const struct change *change) {
    uint32_t sender = change->revision->sender_def;
    return sender != MT_NONE && change->revisions->workload->defs.at[sender].is_withdrawn;
}

/* A task that reads a new task's output gets its new dependency by way of a copy. */
static bool withdraw_early_readers(struct change *change, uint32_t maker, struct mt_error *error) {
    struct mt_workload *workload = change->revisions->workload;
    mt_early_readers readers = {0};
    mt_find_early_readers(workload, maker, &readers);
    bool valid = true;
    for (size_t i = 0; valid && i < readers.count; i++) {
        size_t next = change->gone.count;
        withdraw(change, readers.at[i].def);
        withdraw_dependents(change, next);
        if (has_lost_sender(change))
            valid = mt_fail(error,
                            "dependency cycle: task \"%.200s\" makes \"%.300s\", an input of "
                            "\"%.200s\", so the task that submits it would have to wait for it",
                            workload->defs.at[maker].id, readers.at[i].path,
                            workload->defs.at[readers.at[i].def].id);
    }
    MT_RELEASE(readers);
    return valid;
}

static int compare_ids(const void *a, const void *b) {
    return MT_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Does all that can fail. It touches only the workload and the identities. */
static bool rearrange(struct change *change, struct mt_error *error) {
    struct mt_revisions *revisions = change->revisions;
    struct mt_revision *revision = change->revision;
    struct mt_identities *identities = revisions->session->identities;
    mt_identities_add_new(identities, revisions->session->generation);
    for (uint32_t id = change->first_def; id < change->first_copy; id++) {
        uint32_t old = revision->standings.at[id - change->first_def].predecessor;
        withdraw(change, old);
        if (old != MT_NONE)
            mt_inherit_names(revisions, id, old);
    }
    MT_EACH (def, revision->leaving)
        withdraw(change, *def);
    size_t named = change->gone.count;
    MT_EACH (def, revision->copied)
        withdraw(change, *def);
    withdraw_dependents(change, 0);
    if (has_lost_sender(change))
        return mt_fail(error, "a task cannot replace itself, or what it depends on");
    for (uint32_t id = change->first_def; id < change->first_copy; id++)
        if (!withdraw_early_readers(change, id, error))
            return false;
    if (change->gone.count > named)
        mt_sort(change->gone.at + named, change->gone.count - named, sizeof(uint32_t), compare_ids);
    for (size_t i = named; i < change->gone.count; i++) {
        uint32_t old = change->gone.at[i];
        if (revisions->workload->defs.at[old].task_count >
            MT_MAX_TASKS - revisions->workload->task_count)
            return mt_fail(error, "more tasks than the limit of %d", MT_MAX_TASKS);
        mt_workload_repeat_def(revisions->workload, old);
        mt_identities_add_copy(identities, old);
        MT_PUSH(revision->standings, *mt_standing_of(revisions, old));
        MT_LAST(revision->standings).predecessor = old;
    }
    return mt_workload_resolve(revisions->workload, error);
}

static void take_back(struct change *change) {
    mt_workload_drop_unresolved(change->revisions->workload);
    mt_identities_truncate(change->revisions->session->identities, change->first_def);
    MT_EACH (def, change->gone)
        mt_workload_set_withdrawn(change->revisions->workload, *def, false);
}

/* What runs anew within a session needs a generation that it has never had. Sessions' own numbers
 * lie below these. */
static uint32_t new_generation(const struct change *change) {
    enum { HIGH_BIT = 1 << 30 };
    uint64_t hash = mt_hash_pair(change->revisions->session->generation, change->first_def);
    return (uint32_t)(hash % HIGH_BIT) | HIGH_BIT;
}

static void add_standings(struct change *change) {
    struct mt_revisions *revisions = change->revisions;
    uint32_t id = change->first_def;
    MT_EACH (standing, change->revision->standings) {
        *mt_standing_of(revisions, id) = *standing;
        mt_standing_of(revisions, id)->holds = 0;
        if (standing->submitter != MT_NONE)
            MT_PUSH(revisions->submitters.at[standing->submitter].defs, id);
        if (standing->predecessor != MT_NONE) {
            mt_map_put(&change->successors, standing->predecessor, id);
            revisions->session->identities->defs.at[id].generation = new_generation(change);
        }
        id++;
    }
}

/* Its new task counts attempts from the start. */
static void move_submitter(struct change *change, uint32_t index, uint32_t task) {
    struct mt_revisions *revisions = change->revisions;
    struct mt_submitter *submitter = &revisions->submitters.at[index];
    mt_map_remove(&revisions->submitter_by_task, submitter->task);
    submitter->task = task;
    submitter->indexed_attempt = 0;
    if (task != MT_NONE) {
        mt_map_put(&revisions->submitter_by_task, task, index);
        mt_await_submitter(revisions, index);
    }
    MT_EACH (def, submitter->defs) {
        if (!mt_submitter_owns(revisions, index, *def))
            continue;
        mt_standing_of(revisions, *def)->attempt = 0;
        if (task == MT_NONE)
            MT_PUSH(change->orphans, *def);
    }
}

static void move_submitters(struct change *change, uint32_t old) {
    struct mt_revisions *revisions = change->revisions;
    const struct mt_def *def = &revisions->workload->defs.at[old];
    uint32_t *counterparts = NULL;
    for (uint32_t i = 0; revisions->submitter_by_task.count > 0 && i < def->task_count; i++) {
        uint32_t index = mt_map_get(&revisions->submitter_by_task, def->first_task + i);
        if (index == MT_NONE)
            continue;
        if (!counterparts)
            counterparts =
                mt_find_counterparts(revisions, old, mt_map_get(&change->successors, old));
        move_submitter(change, index, counterparts[i]);
    }
    free(counterparts);
}

/* A submitter that arrives now runs anew, so what it submitted long ago must not come back. */
static void forget_dormant(struct mt_revisions *revisions, uint64_t key, mt_buf *removed) {
    if (mt_map_get(&revisions->dormant_keys, key) == MT_NONE)
        return;
    mt_map_remove(&revisions->dormant_keys, key);
    MT_EACH (dormant, revisions->dormant)
        if (dormant->submitter_key == key &&
            mt_workload_def_named(revisions->workload, dormant->id) == MT_NONE)
            mt_put_fixed(removed, mt_hash_text(dormant->id), sizeof(uint64_t));
}

static void record_definitions(const struct change *change) {
    struct mt_revisions *revisions = change->revisions;
    const struct mt_identities *identities = revisions->session->identities;
    const struct mt_def *defs = revisions->workload->defs.at;
    MT_EACH (id, change->gone)
        mt_put_withdrawn(revisions->journal,
                         (struct mt_span){*id, defs[*id].first_task, defs[*id].task_count});
    struct mt_submission removal = {.time_us = change->revision->now_us,
                                    .sender.kind = MT_SENT_REMOVAL};
    MT_EACH (id, change->revision->leaving)
        mt_put_fixed(&removal.tasks, mt_hash_text(defs[*id].id), sizeof(uint64_t));
    for (uint32_t id = change->first_def; id < identities->defs.count; id++)
        forget_dormant(revisions, identities->defs.at[id].key, &removal.tasks);
    mt_put_submission(revisions->journal, &removal);
    MT_RELEASE(removal.tasks);
    if (change->revision->submission)
        mt_put_submission(revisions->journal, change->revision->submission);
    struct mt_new_journal in_memory = {.fd = -1, .pending = *revisions->journal};
    mt_put_definitions(&in_memory, identities, change->first_def);
    *revisions->journal = in_memory.pending;
}

static void move_results(struct change *change) {
    struct mt_revisions *revisions = change->revisions;
    struct mt_revision_listener listener = revisions->listener;
    const mt_ids *order = &revisions->workload->order;
    mt_ids moved = {0};
    for (size_t i = change->first_def; i < order->count; i++) {
        mt_identities_stamp(revisions->session->identities, order->at[i]);
        uint32_t old = mt_standing_of(revisions, order->at[i])->predecessor;
        if (old != MT_NONE)
            mt_inherit_results(revisions, order->at[i], old, &moved);
    }
    MT_EACH (def, change->revision->leaving)
        mt_inherit_results(revisions, MT_NONE, *def, &moved);
    for (size_t i = 0; listener.on_withdrawn && i < change->gone.count; i++)
        listener.on_withdrawn(listener.context, change->gone.at[i]);
    for (size_t i = 0; listener.on_moved && i < moved.count; i++)
        listener.on_moved(listener.context, moved.at[i]);
    MT_RELEASE(moved);
}

static void hold_new_defs(const struct change *change) {
    struct mt_revisions *revisions = change->revisions;
    uint32_t id = change->first_def;
    MT_EACH (given, change->revision->standings) {
        if (given->holds & MT_HELD_FOR_SUBMITTER) {
            mt_hold(revisions, id, MT_HELD_FOR_SUBMITTER);
            mt_await_submitter(revisions, given->submitter);
        }
        bool replaces = given->predecessor != MT_NONE || given->submitter != MT_NONE,
             may_read = replaces || revisions->workload->defs.at[id].edge_count > 0;
        if ((replaces && revisions->dying.count > 0) ||
            (may_read && mt_revisions_await_cut(revisions)))
            mt_hold(revisions, id, MT_HELD_FOR_DYING);
        mt_hold_if_unfit(revisions, id,
                         id < change->first_copy ? change->revision->has_fresh_lists
                                                 : !(given->holds & MT_HELD_FOR_LIST));
        id++;
    }
}

static void carry_out(struct change *change) {
    struct mt_revisions *revisions = change->revisions;
    mt_sched_cover(revisions->sched);
    add_standings(change);
    record_definitions(change);
    move_results(change);
    if (change->gone.count > 0) {
        mt_put_revised(revisions->journal);
        mt_sched_withdraw(revisions->sched, &change->gone);
        revisions->failures_seen = MT_NONE;
    }
    MT_EACH (def, change->gone) {
        move_submitters(change, *def);
        if (revisions->workload->defs.at[*def].task_count > 0)
            MT_PUSH(revisions->dying, *def);
    }
    mt_bury_withdrawn(revisions);
    hold_new_defs(change);
    mt_sched_admit(revisions->sched, change->revision->now_us);
}

/* `*orphans` gets the definitions that have lost their submitter through it. */
static bool revise_once(struct mt_revisions *revisions, struct mt_revision *revision,
                        mt_ids *orphans, struct mt_error *error) {
    struct change change = {.revisions = revisions,
                            .revision = revision,
                            .first_def = (uint32_t)revisions->workload->order.count,
                            .first_copy = (uint32_t)revisions->workload->defs.count};
    bool valid = rearrange(&change, error);
    if (valid)
        carry_out(&change);
    else
        take_back(&change);
    *orphans = change.orphans;
    MT_RELEASE(change.gone);
    mt_map_release(&change.successors);
    MT_RELEASE(revision->standings);
    MT_RELEASE(revision->leaving);
    MT_RELEASE(revision->copied);
    return valid;
}

bool mt_revise(struct mt_revisions *revisions, struct mt_revision *revision,
               struct mt_error *error) {
    mt_ids orphans;
    bool valid = revise_once(revisions, revision, &orphans, error);
    while (orphans.count > 0) {
        struct mt_revision next = {
            .leaving = orphans, .sender_def = MT_NONE, .now_us = revision->now_us};
        revise_once(revisions, &next, &orphans, &(struct mt_error){0});
    }
    return valid;
}
