#include "journal/edits.h"

#include <string.h>

static void index_fingerprints(struct mt_edits *edits) {
    for (uint32_t id = 0; id < edits->workload->defs.count; id++) {
        const struct mt_def *def = &edits->workload->defs.at[id];
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
            mt_map_put(&edits->task_by_fingerprint, mt_plan_fingerprint(edits->plan, id, task),
                       task);
    }
}

/* Most tasks stand where they stood; the index is built only if one does not. */
uint32_t mt_edits_task_of(struct mt_edits *edits, const struct mt_attempt_record *attempt) {
    uint32_t task = attempt->task;
    if (task < edits->workload->task_count &&
        mt_plan_fingerprint(edits->plan, mt_workload_def_of(edits->workload, task), task) ==
            attempt->fingerprint)
        return task;
    if (edits->task_by_fingerprint.count == 0)
        index_fingerprints(edits);
    return mt_map_get(&edits->task_by_fingerprint, attempt->fingerprint);
}

static void compare_def(struct mt_edits *edits, uint32_t id) {
    const struct mt_def *def = &edits->workload->defs.at[id];
    const struct mt_identity *identity = &edits->plan->defs.at[id];
    const struct mt_past_def *past =
        identity->past == MT_NONE ? NULL : &edits->history->defs.at[identity->past];
    uint8_t *changes = edits->changes + def->first_task;
    if (past && past->record.content != identity->content) {
        memset(changes, MT_CHANGED, def->task_count);
        return;
    }
    /* Without the plan's hash, what seems new may only have been lost with it. */
    if (!edits->history->has_run)
        return;
    if (!past) {
        memset(changes, MT_NEW, def->task_count);
        return;
    }
    struct mt_map past_numbers = mt_past_def_item_numbers(past);
    bool knows_all_items = past->items.count == past->record.task_count;
    for (uint32_t i = 0; def->array && i < def->task_count; i++) {
        int64_t number = mt_array_number(def->array, i);
        bool is_new = !identity->item_keys ? mt_past_def_task(past, number) == MT_NONE
                      : knows_all_items
                          ? mt_map_get(&past_numbers, identity->item_keys[i]) == MT_NONE
                          : number > past->record.last_number;
        changes[i] = is_new ? MT_NEW : MT_UNCHANGED;
    }
    mt_map_release(&past_numbers);
}

/* A result proves that its task is not new, even if the plan has forgotten it. An item that comes
 * back under another number than `item_number` is new, though: it has another id and partner. */
static void clear_if_known(struct mt_edits *edits, const struct mt_attempt_record *attempt,
                           uint32_t item_number) {
    uint32_t task = mt_edits_task_of(edits, attempt);
    if (task == MT_NONE || edits->changes[task] != MT_NEW)
        return;
    const struct mt_def *def = &edits->workload->defs.at[mt_workload_def_of(edits->workload, task)];
    if (item_number == 0 ||
        (def->array && mt_array_number(def->array, task - def->first_task) == item_number))
        edits->changes[task] = MT_UNCHANGED;
}

static void find_edits(struct mt_edits *edits) {
    const struct mt_history *history = edits->history;
    if (history->has_run && history->run.plan_hash == edits->plan->hash)
        return;
    for (uint32_t def = 0; def < edits->workload->defs.count; def++)
        compare_def(edits, def);
    struct mt_attempt_record attempt;
    MT_EACH (retired, history->retired) {
        attempt = mt_history_attempt_at(history, retired->offset);
        clear_if_known(edits, &attempt, retired->origin.item_number);
    }
    if (mt_plan_is_damaged(history))
        for (uint32_t task = 0; mt_history_last_attempt(
                 history, task = mt_history_next_recorded(history, task), &attempt);
             task++)
            clear_if_known(edits, &attempt, 0);
    for (uint32_t id = 0; id < edits->workload->defs.count; id++) {
        const struct mt_def *def = &edits->workload->defs.at[id];
        if (!memchr(edits->changes + def->first_task, MT_NEW, def->task_count))
            continue;
        edits->any_new_anonymous |= def->is_anonymous && edits->plan->defs.at[id].past == MT_NONE;
        if (edits->plan->defs.at[id].item_keys) /* an edited item looks like a new one */
            mt_map_put(&edits->forgetful_defs, id, 0);
    }
}

static void mark_forced(struct mt_edits *edits, const mt_strings *rerun) {
    MT_EACH (id, *rerun) {
        struct mt_span span;
        struct mt_error unused;
        if (!mt_workload_find(edits->workload, *id, &span, &unused))
            continue;
        memset(edits->changes + span.first_task, MT_FORCED, span.count);
        if (strcmp(edits->workload->defs.at[span.def].id, *id) == 0)
            mt_map_put(&edits->forgetful_defs, span.def, 0);
    }
}

/* In sessions, of one task or of several. MT_NONE is later than any. */
struct dates {
    uint32_t succeeded_in; /* the latest; MT_NONE if one has not */
    /* Of those that are being put back: in which sessions the plan had all of them as they are. */
    uint32_t present_since, absent_since;
};

#define NO_DATES ((struct dates){0, 0, MT_NONE})

static struct dates merged(struct dates a, struct dates b) {
    return (struct dates){MT_MAX(a.succeeded_in, b.succeeded_in),
                          MT_MAX(a.present_since, b.present_since),
                          MT_MIN(a.absent_since, b.absent_since)};
}

static struct dates *without_results(uint32_t task_count) {
    struct dates *dates = mt_alloc(task_count, sizeof *dates);
    for (uint32_t task = 0; task < task_count; task++)
        dates[task] = (struct dates){MT_NONE, 0, MT_NONE};
    return dates;
}

/* By task, for free(). NULL if no task is being put back. */
static struct dates *dates_of_results(struct mt_edits *edits) {
    const struct mt_history *history = edits->history;
    struct dates *dates = NULL;
    struct mt_attempt_record attempt;
    MT_EACH (retired, history->retired) {
        attempt = mt_history_attempt_at(history, retired->offset);
        uint32_t task = mt_edits_task_of(edits, &attempt), since = retired->origin.absent_since;
        if (task == MT_NONE)
            continue;
        dates = dates ? dates : without_results(edits->workload->task_count);
        dates[task] = (struct dates){attempt.session, attempt.session, since > 0 ? since : MT_NONE};
        edits->earliest_absence = MT_MIN(edits->earliest_absence, dates[task].absent_since);
    }
    for (uint32_t was = 0;
         dates &&
         mt_history_last_attempt(history, was = mt_history_next_recorded(history, was), &attempt);
         was++) {
        uint32_t task = mt_edits_task_of(edits, &attempt);
        if (task != MT_NONE && attempt.state == MT_SUCCEEDED)
            dates[task].succeeded_in = attempt.session;
    }
    return dates;
}

static void mark_if_outdated(struct mt_edits *edits, uint32_t task, struct dates own,
                             struct dates needed) {
    bool ran_without_it =
             own.succeeded_in < needed.present_since || own.succeeded_in >= needed.absent_since,
         missed_its_change = own.absent_since != MT_NONE && needed.succeeded_in > own.succeeded_in;
    if (!edits->changes[task] && own.succeeded_in != MT_NONE &&
        (ran_without_it || missed_its_change))
        edits->changes[task] = MT_OUTDATED;
}

static void mark_outdated(struct mt_edits *edits) {
    const struct mt_workload *workload = edits->workload;
    struct dates *dates = dates_of_results(edits);
    if (!dates)
        return;
    struct dates *of_def = mt_alloc(workload->defs.count, sizeof *of_def);
    MT_EACH (id, workload->order) {
        const struct mt_def *def = &workload->defs.at[*id];
        uint32_t end = def->first_task + def->task_count;
        struct dates needed = NO_DATES;
        for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
            const struct mt_edge *edge = &workload->edges.at[index];
            struct dates whole =
                edge->from_task == MT_NONE ? of_def[edge->from] : dates[edge->from_task];
            if (edge->kind == MT_AFTER_ANY) /* it need not have waited for the success */
                whole.present_since = 0;
            if (edge->kind != MT_AFTER_EACH)
                needed = merged(needed, whole);
            else
                for (uint32_t task = def->first_task; task < end; task++)
                    mark_if_outdated(
                        edits, task, dates[task],
                        dates[mt_def_counterpart(def, task, &workload->defs.at[edge->from])]);
        }
        /* An empty array passes on what it waits for. */
        of_def[*id] = def->task_count > 0 ? NO_DATES : needed;
        for (uint32_t task = def->first_task; task < end; task++) {
            mark_if_outdated(edits, task, dates[task], needed);
            of_def[*id] = merged(of_def[*id], dates[task]);
        }
    }
    free(of_def);
    free(dates);
}

static void mark_downstream(struct mt_edits *edits) {
    const struct mt_workload *workload = edits->workload;
    bool *is_touched = mt_alloc(workload->defs.count, sizeof *is_touched);
    MT_EACH (id, workload->order) {
        const struct mt_def *def = &workload->defs.at[*id];
        bool all = false;
        for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
            const struct mt_edge *edge = &workload->edges.at[index];
            if (edge->kind != MT_AFTER_EACH)
                all |= edge->from_task == MT_NONE ? is_touched[edge->from]
                                                  : edits->changes[edge->from_task] != MT_UNCHANGED;
            else if (is_touched[edge->from])
                for (uint32_t task = def->first_task; task < def->first_task + def->task_count;
                     task++)
                    if (!edits->changes[task] && edits->changes[mt_def_counterpart(
                                                     def, task, &workload->defs.at[edge->from])])
                        edits->changes[task] = MT_DOWNSTREAM;
        }
        is_touched[*id] = all;
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            if (all && !edits->changes[task])
                edits->changes[task] = MT_DOWNSTREAM;
            is_touched[*id] |= edits->changes[task] != MT_UNCHANGED;
        }
        edits->any_change |= is_touched[*id];
    }
    free(is_touched);
}

struct mt_edits mt_edits_find(const struct mt_plan *plan, const struct mt_history *history,
                              const mt_strings *rerun) {
    struct mt_edits edits = {.plan = plan,
                             .workload = plan->workload,
                             .history = history,
                             .earliest_absence = MT_NONE,
                             .changes = mt_alloc(plan->workload->task_count, 1)};
    find_edits(&edits);
    mark_forced(&edits, rerun);
    mark_outdated(&edits);
    mark_downstream(&edits);
    return edits;
}

void mt_edits_release(struct mt_edits *edits) {
    free(edits->changes);
    mt_map_release(&edits->task_by_fingerprint);
    mt_map_release(&edits->def_by_key);
    mt_map_release(&edits->forgetful_defs);
}

/* It should not if something took the task's place, for that may overwrite what it made. */
bool mt_edits_keep_absent(struct mt_edits *edits, uint32_t session,
                          const struct mt_origin *origin) {
    if (origin->key == 0)
        return !edits->any_change;
    /* It may have run without a task that is put back now, and later nothing would tell. */
    if (origin->has_after && session >= edits->earliest_absence)
        return false;
    if (edits->def_by_key.count == 0)
        for (uint32_t id = 0; id < edits->plan->defs.count; id++)
            mt_map_put(&edits->def_by_key, edits->plan->defs.at[id].key, id);
    uint32_t id = mt_map_get(&edits->def_by_key, origin->key);
    if (id == MT_NONE) /* without an id, an edited task looks like a new one */
        return origin->anonymous_id == 0 || !edits->any_new_anonymous;
    return edits->plan->defs.at[id].content == origin->content &&
           mt_map_get(&edits->forgetful_defs, id) == MT_NONE;
}
