/* Keeps the ready tasks in queues. There is one queue per shape, so that tasks that do not fit
 * never hide one that does. */
#include "sched/core.h"

uint32_t mt_ready_queue_for(struct mt_sched *sched, const struct mt_def *def) {
    uint32_t shape = def->terms->shape, limit = def->terms->max_parallel;
    while (sched->queue_by_shape.count <= shape)
        MT_PUSH(sched->queue_by_shape, MT_NONE);
    if (limit == 0 && sched->queue_by_shape.at[shape] != MT_NONE)
        return sched->queue_by_shape.at[shape];
    uint32_t queue = (uint32_t)sched->queues.count;
    MT_PUSH(sched->queues, (struct mt_queue){.shape = shape, .limit = limit});
    if (limit == 0)
        sched->queue_by_shape.at[shape] = queue;
    return queue;
}

static void drop_stale_entries(const struct mt_sched *sched, struct mt_heap *entries) {
    while (entries->count > 0 && sched->tasks.at[entries->at[0].id].phase != MT_PHASE_READY) {
        struct mt_heap_entry entry = mt_heap_pop(entries);
        while (entry.id < entry.value && sched->tasks.at[entry.id].phase != MT_PHASE_READY)
            entry.id++;
        if (entry.id < entry.value)
            mt_heap_push(entries, entry);
    }
}

void mt_ready_refresh(struct mt_sched *sched, uint32_t id) {
    struct mt_queue *queue = &sched->queues.at[id];
    drop_stale_entries(sched, &queue->entries);
    if (queue->entries.count == 0 || queue->is_unplaceable ||
        (queue->limit > 0 && queue->bookings >= queue->limit)) {
        mt_heap_remove(&sched->active, &sched->active_places, id);
        return;
    }
    const struct mt_heap_entry *first = &queue->entries.at[0];
    struct mt_key key = {
        first->key.first,
        queue->is_starved ? INT64_MIN + (int64_t)queue->served_at : first->key.second, first->id};
    mt_heap_set(&sched->active, &sched->active_places,
                (struct mt_heap_entry){.key = key, .id = id});
}

static void enqueue(struct mt_sched *sched, uint32_t first_task, uint32_t count) {
    uint32_t id = mt_queue_of(sched, first_task);
    struct mt_queue *queue = &sched->queues.at[id];
    if (queue->entries.count == 0) {
        queue->served_at = sched->slots_started;
        queue->is_starved = false;
    }
    struct mt_key key = mt_ready_key(sched, first_task, count == 1);
    mt_heap_push(&queue->entries, (struct mt_heap_entry){key, first_task, first_task + count});
    mt_ready_refresh(sched, id);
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
        enqueue(sched, task, 1);
}

void mt_ready_release(struct mt_sched *sched, uint32_t first_task, uint32_t count) {
    bool any = false;
    for (uint32_t task = first_task; task < first_task + count; task++)
        if (sched->tasks.at[task].phase == MT_PHASE_BLOCKED &&
            sched->tasks.at[task].unmet_each == 0)
            any |= mark_ready(sched, task);
    if (any)
        enqueue(sched, first_task, count);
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
    mt_heap_remove(&sched->active, &sched->active_places, queue);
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
    entries->at[0].value = ++rest.id;
    if (rest.id < rest.value)
        mt_heap_push(entries, rest);
    mt_ready_defer_entry(sched, queue);
}

void mt_ready_bring_back(struct mt_sched *sched) {
    MT_EACH (deferred, sched->deferred) {
        mt_heap_push(&sched->queues.at[deferred->queue].entries, deferred->entry);
        mt_ready_refresh(sched, deferred->queue);
    }
    MT_EACH (queue, sched->passed_queues)
        mt_ready_refresh(sched, *queue);
    sched->deferred.count = sched->passed_queues.count = 0;
}
