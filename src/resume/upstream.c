#include "resume/upstream.h"

#include "model/task_files.h"

static int compare_keys(const void *a, const void *b) {
    return MT_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* It takes the submitters in order, since matching indexes one definition at a time. */
static void find_waiters(struct mt_review *review) {
    const struct mt_workload *workload = review->matching->identities->workload;
    MT_VEC(uint64_t) pairs = {0};
    for (uint32_t id = 0; id < workload->defs.count; id++)
        if (review->submitters[id] != MT_NONE)
            MT_PUSH(pairs, (uint64_t)review->submitters[id] << 32 | id);
    mt_sort(pairs.at, pairs.count, sizeof *pairs.at, compare_keys);
    review->awaited_until_us = mt_alloc(workload->defs.count, sizeof *review->awaited_until_us);
    MT_EACH (pair, pairs) {
        uint32_t task = (uint32_t)(*pair >> 32), id = (uint32_t)*pair;
        struct mt_match match;
        mt_match_task(review->matching, mt_workload_def_of(workload, task), task, &match);
        if (match.has_attempt && match.attempt.has_waited)
            review->awaited_until_us[id] = match.attempt.end_us;
    }
    MT_RELEASE(pairs);
}

/* Whether a result of the definition that was under way by that time is to be made again. */
static bool loses_result_from(const struct mt_review *review, uint32_t id, int64_t time_us) {
    const struct mt_identities *identities = review->matching->identities;
    const struct mt_def *def = &identities->workload->defs.at[id];
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
        struct mt_match match;
        mt_match_task(review->matching, id, task, &match);
        if (match.has_attempt && match.attempt.start_us <= time_us &&
            !mt_review_only_awaits_input(review, id, task) &&
            (match.attempt.state == MT_SUCCEEDED || match.attempt.state == MT_FAILED) &&
            (review->changes[task] == MT_WAITER ||
             match.attempt.generation != mt_task_generation(identities, id, task)))
            return true;
    }
    return false;
}

/* It goes backwards, since a waiter may have been submitted by another. Returns whether any is new.
 */
static bool mark_waiters(struct mt_review *review) {
    bool has_found = false;
    for (uint32_t id = (uint32_t)review->matching->identities->defs.count; id-- > 0;) {
        if (review->awaited_until_us[id] == 0 ||
            review->changes[review->submitters[id]] != MT_UNCHANGED ||
            !loses_result_from(review, id, review->awaited_until_us[id]))
            continue;
        review->changes[review->submitters[id]] = MT_WAITER;
        has_found = true;
    }
    return has_found;
}

struct remaking {
    struct mt_review *review;
    const struct mt_workload *workload;
    struct mt_file_lister lister;
    struct mt_map edited; /* the keys of the files that tasks are about to change once more */
    bool has_found;
};

static const struct mt_task_files *files_of(struct remaking *remaking, uint32_t id, uint32_t task) {
    struct mt_instance instance = mt_instance_of(&remaking->workload->defs.at[id], task, 1);
    return mt_list_files(&remaking->lister, &instance);
}

/* A file that is no longer as the task left it has been replaced, and is taken as it is. */
static bool note_edited_files(struct remaking *remaking, uint32_t id, uint32_t task) {
    const struct mt_review *review = remaking->review;
    struct mt_match match;
    struct mt_attempt_record last;
    mt_match_task(review->matching, id, task, &match);
    if (!mt_history_last_attempt(review->matching->history, match.was, &last) ||
        last.state != MT_SUCCEEDED)
        return false;
    struct mt_drift drift = mt_inspection_drift(review->inspection, task);
    uint64_t replaced = drift.kind == MT_DRIFT_NONE ? 0 : mt_file_key(drift.name);
    const struct mt_task_files *files = files_of(remaking, id, task);
    bool edits_any = false;
    MT_EACH (file, files->list) {
        if (!(file->uses & MT_AS_INPUT) || !(file->uses & MT_AS_OUTPUT) || file->key == replaced)
            continue;
        mt_map_put(&remaking->edited, file->key, 0);
        edits_any = true;
    }
    return edits_any;
}

static void mark_if_maker(struct remaking *remaking, uint32_t id, uint32_t task) {
    if (remaking->review->changes[task] != MT_UNCHANGED)
        return;
    const struct mt_task_files *files = files_of(remaking, id, task);
    MT_EACH (file, files->list) {
        if (!(file->uses & MT_AS_OUTPUT) || mt_map_get(&remaking->edited, file->key) == MT_NONE)
            continue;
        remaking->review->changes[task] = MT_MAKER;
        remaking->has_found = true;
    }
}

/* Sets `is_source` for the definitions that may have made the files. */
static void find_edited_files(struct remaking *remaking, uint32_t id, bool *is_source) {
    const struct mt_workload *workload = remaking->workload;
    const struct mt_def *def = &workload->defs.at[id];
    if (def->edge_count == 0 || def->is_stand_in ||
        !mt_command_has_outputs(mt_reader_of(def->command, def->command_size)))
        return;
    bool edits_any = false;
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
        if (remaking->review->changes[task] != MT_UNCHANGED &&
            !mt_review_only_awaits_input(remaking->review, id, task))
            edits_any |= note_edited_files(remaking, id, task);
    for (uint32_t i = 0; edits_any && i < def->edge_count; i++)
        is_source[workload->edges.at[def->first_edge + i].from] = true;
}

static bool mark_makers(struct mt_review *review) {
    const struct mt_workload *workload = review->matching->identities->workload;
    struct remaking remaking = {
        .review = review, .workload = workload, .lister.start_dir = review->start_dir};
    bool *is_source = mt_alloc(workload->defs.count, sizeof *is_source);
    for (uint32_t id = 0; id < workload->defs.count; id++)
        find_edited_files(&remaking, id, is_source);
    for (uint32_t id = 0; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        for (uint32_t i = 0; is_source[id] && !def->is_stand_in && i < def->task_count; i++)
            mark_if_maker(&remaking, id, def->first_task + i);
    }
    free(is_source);
    mt_file_lister_release(&remaking.lister);
    mt_map_release(&remaking.edited);
    return remaking.has_found;
}

static bool mark_upstream(struct mt_review *review) {
    if (review->wishes.is_handover)
        return false;
    bool has_waiters = review->submitters && mark_waiters(review);
    bool has_makers = review->inspection && mark_makers(review);
    return has_waiters || has_makers;
}

bool mt_review_both_ways(struct mt_review *review, struct mt_watch *watch, struct mt_error *error) {
    if (review->submitters)
        find_waiters(review);
    if (!mt_review(review, watch, error))
        return false;
    while (mark_upstream(review))
        mt_review_again(review);
    return true;
}
