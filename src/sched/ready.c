/* Keeps the ready tasks in queues. There is one queue per shape, so that tasks that do not fit
 * never hide one that does. */
#include "sched/core.h"

/* These bound a round's search. Where each task asks for other memory, a full one would take time
 * in proportion to the tasks at every task's end. Once a round has passed over MOST_PASSED queues,
 * the first that it meets of each band stands for the band. */
enum { MOST_PASSED = 8, MOST_PASSED_IN_ARRAY = 128 };

static uint32_t next_alike(const struct mt_sched *sched, uint32_t task) {
    const struct mt_variety *variety = mt_variety_of(sched, task);
    if (!variety)
        return task + 1;
    uint32_t first = mt_sched_def_of(sched, task)->first_task;
    return first + mt_variety_next_alike(variety, task - first);
}

/* A task that has asked for more memory may still be covered by an entry of its earlier queue. */
static bool is_ready_in(const struct mt_sched *sched, uint32_t task, uint32_t queue) {
    return sched->tasks.at[task].phase == MT_PHASE_READY &&
           (sched->tasks.at[task].steps.memory == 0 || mt_queue_of(sched, task) == queue);
}

static void drop_stale_entries(const struct mt_sched *sched, uint32_t queue) {
    struct mt_heap *entries = &sched->queues.at[queue].entries;
    while (entries->count > 0 && !is_ready_in(sched, entries->at[0].id, queue)) {
        struct mt_heap_entry entry = entries->at[0];
        while (entry.id < entry.value && !is_ready_in(sched, entry.id, queue))
            entry.id = next_alike(sched, entry.id);
        /* An array by itself, the usual case, has no order to restore. */
        if (entries->count == 1 && entry.id < entry.value) {
            entries->at[0].id = entry.id;
            return;
        }
        mt_heap_pop(entries);
        if (entry.id < entry.value)
            mt_heap_push(entries, entry);
    }
}

static void activate_first(struct mt_sched *sched, struct mt_family *family) {
    bool may_start = family->queues.count > 0 && family->bookings < family->max_parallel &&
                     !family->is_passed_over;
    uint32_t first = may_start ? family->queues.at[0].id : MT_NONE;
    if (family->active_queue != MT_NONE && family->active_queue != first)
        mt_heap_remove(&sched->active, &sched->active_places, family->active_queue);
    if (may_start)
        mt_heap_set(&sched->active, &sched->active_places, family->queues.at[0]);
    family->active_queue = first;
}

static void deactivate(struct mt_sched *sched, uint32_t queue) {
    struct mt_family *family = mt_family_of(sched, queue);
    if (family) {
        mt_heap_remove(&family->queues, &sched->family_places, queue);
        activate_first(sched, family);
    } else {
        mt_heap_remove(&sched->active, &sched->active_places, queue);
    }
}

void mt_ready_refresh(struct mt_sched *sched, uint32_t id) {
    const struct mt_queue *queue = &sched->queues.at[id];
    drop_stale_entries(sched, id);
    if (queue->entries.count == 0 || queue->is_unplaceable) {
        deactivate(sched, id);
        return;
    }
    const struct mt_heap_entry *first = &queue->entries.at[0];
    struct mt_key key = {
        first->key.first,
        queue->is_starved ? INT64_MIN + (int64_t)queue->served_at : first->key.second, first->id};
    struct mt_heap_entry entry = {.key = key, .id = id};
    struct mt_family *family = mt_family_of(sched, id);
    if (family) {
        mt_heap_set(&family->queues, &sched->family_places, entry);
        activate_first(sched, family);
    } else {
        mt_heap_set(&sched->active, &sched->active_places, entry);
    }
}

static void enqueue(struct mt_sched *sched, uint32_t id, uint32_t first_task, uint32_t end) {
    struct mt_queue *queue = &sched->queues.at[id];
    if (queue->entries.count == 0) {
        queue->served_at = sched->slots_started;
        queue->is_starved = false;
    }
    struct mt_key key = mt_ready_key(sched, first_task, end - first_task == 1);
    mt_heap_push(&queue->entries, (struct mt_heap_entry){key, first_task, end});
    mt_ready_refresh(sched, id);
}

static void enqueue_alone(struct mt_sched *sched, uint32_t task) {
    enqueue(sched, mt_queue_of(sched, task), task, task + 1);
}

/* For the tasks of a whole array: one entry for each kind. */
static void enqueue_kinds(struct mt_sched *sched, uint32_t first_task, uint32_t count) {
    const struct mt_variety *variety = mt_variety_of(sched, first_task);
    for (uint32_t at = 0; at != MT_NONE; at = mt_variety_next_kind(variety, at))
        enqueue(sched, mt_queue_at_steps(sched, first_task + at, MT_FIRST_STEPS), first_task + at,
                first_task + count);
}

/* Marks the task ready, unless it has to wait for its lane or, as a suspect, for its turn. */
static bool mark_ready(struct mt_sched *sched, uint32_t task) {
    if (!sched->tasks.at[task].is_suspect && mt_timetable_holds(sched, task))
        return false;
    if (sched->tasks.at[task].is_suspect && sched->suspect_out != MT_NONE) {
        mt_set_phase(sched, task, MT_PHASE_AWAITS_TURN);
        MT_PUSH(sched->suspects, task);
        return false;
    }
    if (sched->tasks.at[task].is_suspect)
        sched->suspect_out = task;
    mt_set_phase(sched, task, MT_PHASE_READY);
    return true;
}

void mt_ready_add(struct mt_sched *sched, uint32_t task) {
    if (sched->tasks.at[task].is_cancelled)
        mt_deps_finish(sched, task, MT_CANCELLED);
    else if (mark_ready(sched, task))
        enqueue_alone(sched, task);
}

void mt_ready_release(struct mt_sched *sched, uint32_t first_task, uint32_t count) {
    if (count == 0)
        return;
    bool varies = mt_variety_of(sched, first_task) != NULL, any = false;
    bool goes_singly = varies && count < mt_sched_def_of(sched, first_task)->task_count;
    for (uint32_t task = first_task; task < first_task + count; task++) {
        if (sched->tasks.at[task].phase != MT_PHASE_BLOCKED ||
            sched->tasks.at[task].unmet_each > 0 || !mark_ready(sched, task))
            continue;
        if (goes_singly || sched->tasks.at[task].steps.memory > 0)
            enqueue_alone(sched, task);
        else
            any = true;
    }
    if (any && varies)
        enqueue_kinds(sched, first_task, count);
    else if (any)
        enqueue(sched, sched->defs.at[sched->tasks.at[first_task].def].queue, first_task,
                first_task + count);
}

void mt_ready_next_suspect(struct mt_sched *sched) {
    sched->suspect_out = MT_NONE;
    while (sched->suspect_out == MT_NONE && sched->next_suspect < sched->suspects.count) {
        uint32_t task = sched->suspects.at[sched->next_suspect++];
        if (sched->tasks.at[task].phase == MT_PHASE_AWAITS_TURN)
            mt_ready_add(sched, task);
    }
}

/* A suspect that lost its turn for lack of room is still ready. When it finds room later, it takes
 * the turn from any suspect that is not running. */
bool mt_ready_take_turn(struct mt_sched *sched, uint32_t task) {
    if (!sched->tasks.at[task].is_suspect)
        return true;
    if (sched->suspect_out != MT_NONE &&
        sched->tasks.at[sched->suspect_out].phase != MT_PHASE_RUNNING)
        sched->suspect_out = MT_NONE;
    bool has_turn = mark_ready(sched, task);
    mt_ready_refresh(sched, mt_queue_of(sched, task));
    return has_turn;
}

void mt_ready_pass_over(struct mt_sched *sched, uint32_t queue) {
    struct mt_family *family = mt_family_of(sched, queue);
    if (family)
        family->is_passed_over = family->max_parallel == UINT32_MAX
                                     ? sched->passed_queues.count >= MOST_PASSED
                                     : ++family->passed >= MOST_PASSED_IN_ARRAY;
    deactivate(sched, queue);
    MT_PUSH(sched->passed_queues, queue);
}

void mt_ready_defer_entry(struct mt_sched *sched, uint32_t queue) {
    MT_PUSH(sched->deferred,
            (struct mt_deferred){queue, mt_heap_pop(&sched->queues.at[queue].entries)});
    mt_ready_refresh(sched, queue);
}

void mt_ready_defer_task(struct mt_sched *sched, uint32_t queue) {
    struct mt_heap *entries = &sched->queues.at[queue].entries;
    struct mt_heap_entry rest = entries->at[0];
    entries->at[0].value = rest.id + 1;
    rest.id = next_alike(sched, rest.id);
    if (rest.id < rest.value)
        mt_heap_push(entries, rest);
    mt_ready_defer_entry(sched, queue);
}

void mt_ready_bring_back(struct mt_sched *sched) {
    MT_EACH (deferred, sched->deferred) {
        mt_heap_push(&sched->queues.at[deferred->queue].entries, deferred->entry);
        mt_ready_refresh(sched, deferred->queue);
    }
    MT_EACH (queue, sched->passed_queues) {
        struct mt_family *family = mt_family_of(sched, *queue);
        if (family) {
            family->passed = 0;
            family->is_passed_over = false;
        }
        mt_ready_refresh(sched, *queue);
    }
    sched->deferred.count = sched->passed_queues.count = 0;
}
