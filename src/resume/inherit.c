#include "journal/events.h"
#include "journal/withdrawals.h"
#include "model/task_files.h"
#include "resume/numbering.h"
#include "resume/rows.h"
#include "resume/standing.h"

static bool cannot_run(const struct mt_def *def) {
    return def->is_stand_in || mt_def_flaw(def);
}

uint32_t mt_last_with_results(struct mt_revisions *revisions, uint32_t def) {
    while (cannot_run(&revisions->workload->defs.at[def]) &&
           mt_standing_of(revisions, def)->predecessor != MT_NONE)
        def = mt_standing_of(revisions, def)->predecessor;
    return def;
}

static void inherit_item_numbers(struct mt_array *array, struct mt_array_identity *identity,
                                 const struct mt_array *old,
                                 const struct mt_array_identity *old_identity) {
    struct mt_map numbers_by_place = {0};
    for (uint32_t i = 0; i < old->count; i++)
        mt_map_put(&numbers_by_place, mt_place(0, old_identity->item_keys[i]),
                   (uint32_t)mt_array_number(old, i));
    mt_recognise_rows(array, identity->item_keys,
                      (struct mt_past_rows){.array = old,
                                            .keys = old_identity->item_keys,
                                            .known = &numbers_by_place});
    identity->last_number = old_identity->last_number;
    uint32_t *numbers = mt_alloc(array->count, sizeof *numbers);
    for (uint32_t i = 0; i < array->count; i++) {
        numbers[i] = mt_map_get(&numbers_by_place, mt_place(0, identity->item_keys[i]));
        if (numbers[i] == MT_NONE)
            numbers[i] = ++identity->last_number;
    }
    mt_array_renumber(array, numbers);
    mt_map_release(&numbers_by_place);
}

/* A definition without an id is known by its content, and by how many equal ones come before. */
static uint64_t anonymous_key(const struct mt_revisions *revisions, uint32_t id, uint32_t old) {
    const struct mt_identity *identities = revisions->session->identities->defs.at;
    if (identities[id].content == identities[old].content)
        return identities[old].key;
    uint32_t twins = 0;
    for (uint32_t other = 0; other < id; other++)
        twins += identities[other].content == identities[id].content &&
                 revisions->workload->defs.at[other].is_anonymous &&
                 !revisions->workload->defs.at[other].is_withdrawn;
    return mt_hash_pair(identities[id].content, twins);
}

void mt_inherit_names(struct mt_revisions *revisions, uint32_t id, uint32_t old) {
    struct mt_identity *identities = revisions->session->identities->defs.at;
    const struct mt_def *defs = revisions->workload->defs.at;
    old = mt_last_with_results(revisions, old);
    if (defs[id].is_anonymous)
        identities[id].key = anonymous_key(revisions, id, old);
    enum mt_elements kind = mt_array_kind(defs[id].array);
    if (kind != mt_array_kind(defs[old].array))
        return;
    if (kind == MT_ELEMENTS_PRODUCT)
        mt_number_product_like(defs[id].array->product, defs[old].array->product);
    else if (kind == MT_ELEMENTS_ITEMS)
        inherit_item_numbers(defs[id].array, identities[id].array, defs[old].array,
                             identities[old].array);
}

uint32_t *mt_find_counterparts(const struct mt_revisions *revisions, uint32_t old, uint32_t id) {
    const struct mt_identities *identities = revisions->session->identities;
    const struct mt_def *was = &revisions->workload->defs.at[old],
                        *def = &revisions->workload->defs.at[id == MT_NONE ? old : id];
    bool is_alike = id != MT_NONE && mt_array_kind(def->array) == mt_array_kind(was->array),
         is_same = is_alike && def->array == was->array;
    struct mt_map tasks = {0};
    for (uint32_t i = 0; is_alike && !is_same && i < def->task_count; i++)
        mt_map_put(&tasks, mt_task_element(identities, id, def->first_task + i),
                   def->first_task + i);
    uint32_t *counterparts = mt_alloc(was->task_count, sizeof *counterparts);
    for (uint32_t i = 0; i < was->task_count; i++)
        counterparts[i] =
            is_same ? def->first_task + i
                    : mt_map_get(&tasks, mt_task_element(identities, old, was->first_task + i));
    mt_map_release(&tasks);
    return counterparts;
}

/* Two tasks of the same fingerprint. */
struct pair {
    uint32_t task, was;
};

typedef MT_VEC(struct pair) pairs;

static int compare_pairs(const void *a, const void *b) {
    return MT_COMPARE(((const struct pair *)a)->task, ((const struct pair *)b)->task);
}

/* Returns, in the order of the new tasks, the pairs whose old task is in the given state. */
static pairs pair_up(const struct mt_revisions *revisions, uint32_t id, uint32_t old,
                     enum mt_state state) {
    const struct mt_identity *identities = revisions->session->identities->defs.at;
    const struct mt_def *was = &revisions->workload->defs.at[old];
    pairs found = {0};
    if (id == MT_NONE || identities[id].key != identities[old].key ||
        identities[id].content != identities[old].content)
        return found;
    uint32_t *counterparts = mt_find_counterparts(revisions, old, id);
    for (uint32_t i = 0; i < was->task_count; i++) {
        uint32_t task = was->first_task + i;
        enum mt_state now = mt_sched_is_cancelled(revisions->sched, task)
                                ? MT_CANCELLED
                                : mt_sched_task(revisions->sched, task).state;
        if (counterparts[i] != MT_NONE && now == state)
            MT_PUSH(found, (struct pair){counterparts[i], task});
    }
    free(counterparts);
    mt_sort(found.at, found.count, sizeof *found.at, compare_pairs);
    return found;
}

static void inherit_cancellations(struct mt_revisions *revisions, uint32_t id, uint32_t old) {
    pairs cancelled = pair_up(revisions, id, old, MT_CANCELLED);
    for (size_t first = 0, end = 0; first < cancelled.count; first = end) {
        uint32_t task = cancelled.at[first].task;
        for (; end < cancelled.count && cancelled.at[end].task == task + (end - first); end++)
            mt_sched_restore(revisions->sched, cancelled.at[end].task,
                             &(struct mt_past){.state = MT_CANCELLED});
        mt_put_cancelled(revisions->journal,
                         &(struct mt_action){.task = task, .count = (uint32_t)(end - first)});
    }
    MT_RELEASE(cancelled);
}

static void record_move(struct mt_revisions *revisions, struct mt_move *open, struct pair next) {
    if (open->count > 0 && next.was == open->from + open->count &&
        next.task == open->to + open->count) {
        open->count++;
        return;
    }
    if (open->count > 0)
        mt_put_moved(revisions->journal, *open);
    *open = (struct mt_move){next.was, next.task, 1};
}

/* A script may read a column that its task does not name, so a row with another value there has not
 * been submitted unchanged. */
static bool has_same_values(const struct mt_def *def, const struct mt_def *was, struct pair pair) {
    if (!def->array || def->array == was->array ||
        (!def->array->table && !def->array->product &&
         mt_array_kind(def->array) != MT_ELEMENTS_RANGES))
        return true;
    mt_buf stamps = {0}, scratch = {0};
    mt_put_column_stamps(&stamps, was, pair.was, &scratch);
    bool are_same =
        !mt_changed_column(mt_reader_of(stamps.at, stamps.count), def, pair.task, &scratch);
    MT_RELEASE(stamps);
    MT_RELEASE(scratch);
    return are_same;
}

struct mt_drift mt_revisions_drift_at_start(const struct mt_revisions *revisions, uint32_t task) {
    const struct mt_drifts *stale = &revisions->session->stale;
    if (stale->task_count == 0 || mt_sched_def_of(revisions->sched, task)->is_withdrawn)
        return (struct mt_drift){MT_DRIFT_NONE, NULL};
    uint32_t origin = mt_map_get(&revisions->stale_origins, task);
    return mt_drifts_of(stale, origin == MT_NONE ? task : origin);
}

static void move_result(struct mt_revisions *revisions, uint32_t id, uint32_t old,
                        struct pair pair) {
    struct mt_session *session = revisions->session;
    struct mt_past past = mt_sched_task(revisions->sched, pair.was);
    mt_sched_restore(revisions->sched, pair.task, &past);
    mt_identities_keep(session->identities, id, pair.task,
                       mt_task_generation(session->identities, old, pair.was));
    mt_watch_note_success(&session->watch, revisions->workload, id, pair.task,
                          mt_watch_stamps(&session->watch, revisions->workload, old, pair.was));
    uint32_t origin = mt_map_get(&revisions->stale_origins, pair.was);
    if (origin != MT_NONE || mt_drifts_of(&session->stale, pair.was).kind != MT_DRIFT_NONE)
        mt_map_put(&revisions->stale_origins, pair.task, origin == MT_NONE ? pair.was : origin);
}

void mt_inherit_results(struct mt_revisions *revisions, uint32_t id, uint32_t old, mt_ids *moved) {
    struct mt_identities *identities = revisions->session->identities;
    const struct mt_def *defs = revisions->workload->defs.at;
    inherit_cancellations(revisions, id, old);
    /* The results wait for the next replacement. */
    if (id != MT_NONE && cannot_run(&defs[id]))
        return;
    old = mt_last_with_results(revisions, old);
    pairs succeeded = pair_up(revisions, id, old, MT_SUCCEEDED);
    bool *has_moved = mt_alloc(defs[old].task_count, sizeof *has_moved);
    struct mt_move open = {0};
    MT_EACH (pair, succeeded) {
        if (mt_task_dependency_stamp(identities, id, pair->task) !=
                mt_task_dependency_stamp(identities, old, pair->was) ||
            mt_map_get(&revisions->outdated, pair->was) != MT_NONE ||
            !has_same_values(&defs[id], &defs[old], *pair))
            continue;
        move_result(revisions, id, old, *pair);
        record_move(revisions, &open, *pair);
        has_moved[pair->was - defs[old].first_task] = true;
        MT_PUSH(*moved, pair->task);
    }
    if (open.count > 0)
        mt_put_moved(revisions->journal, open);
    if (mt_command_names_files(mt_reader_of(defs[old].command, defs[old].command_size)))
        for (uint32_t i = 0; i < defs[old].task_count; i++)
            if (!has_moved[i])
                MT_PUSH(revisions->void_tasks, defs[old].first_task + i);
    free(has_moved);
    MT_RELEASE(succeeded);
}
