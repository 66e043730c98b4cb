/* Gives each task its ready queue. Tasks of the same shape share one, except that an array with
 * `max_parallel` has its own. Queues belong to families: see mt_family. */
#include "base/hash.h"
#include "sched/core.h"

#include <string.h>

enum { BAND_BITS = 3 }; /* the leading bits that the memory sizes of a band share */

static uint64_t hash_of(const struct mt_shape *shape) {
    return mt_hash_bytes(shape, offsetof(struct mt_shape, needs) +
                                    shape->need_count * sizeof *shape->needs);
}

/* The family of the array whose own queue this is, or MT_NONE. */
static uint32_t owner_of(const struct mt_sched *sched, uint32_t id) {
    const struct mt_queue *queue = &sched->queues.at[id];
    return mt_queue_has_limit(sched, queue) ? queue->family : MT_NONE;
}

/* Returns the queue, or MT_NONE. `*key` is where it is, or would be, in `queue_by_hash`. */
static uint32_t find_queue(const struct mt_sched *sched, uint32_t owner,
                           const struct mt_shape *shape, uint64_t *key) {
    for (*key = mt_hash_pair(hash_of(shape), owner);; ++*key) {
        uint32_t id = mt_map_get(&sched->queue_by_hash, *key);
        if (id == MT_NONE || (owner_of(sched, id) == owner &&
                              memcmp(&sched->queues.at[id].shape, shape, sizeof *shape) == 0))
            return id;
    }
}

static uint32_t add_family(struct mt_sched *sched, uint32_t max_parallel) {
    MT_PUSH(sched->families,
            (struct mt_family){.max_parallel = max_parallel, .active_queue = MT_NONE});
    return (uint32_t)sched->families.count - 1;
}

/* Two bands whose hashes collide would only be searched as one. */
static uint32_t band_of(struct mt_sched *sched, struct mt_shape shape) {
    if (shape.memory_bytes == 0)
        return MT_NONE;
    int dropped_bits = MT_MAX(64 - __builtin_clzll((uint64_t)shape.memory_bytes) - BAND_BITS, 0);
    shape.memory_bytes = shape.memory_bytes >> dropped_bits << dropped_bits;
    if (mt_map_get(&sched->band_by_hash, hash_of(&shape)) == MT_NONE)
        mt_map_put(&sched->band_by_hash, hash_of(&shape), add_family(sched, UINT32_MAX));
    return mt_map_get(&sched->band_by_hash, hash_of(&shape));
}

static uint32_t open_queue(struct mt_sched *sched, uint32_t owner, const struct mt_shape *shape) {
    uint64_t key;
    uint32_t id = find_queue(sched, owner, shape, &key);
    if (id != MT_NONE)
        return id;
    id = (uint32_t)sched->queues.count;
    uint32_t family = owner != MT_NONE ? owner : band_of(sched, *shape);
    MT_PUSH(sched->queues, (struct mt_queue){.shape = *shape, .family = family});
    mt_map_put(&sched->queue_by_hash, key, id);
    return id;
}

void mt_ready_open_queue(struct mt_sched *sched, uint32_t def, const struct mt_shape *shape) {
    open_queue(sched, owner_of(sched, sched->defs.at[def].queue), shape);
}

static uint32_t queue_for_def(struct mt_sched *sched, const struct mt_def *def) {
    const struct mt_shape *shape = mt_def_shape(sched->workload, def);
    if (def->terms->max_parallel > 0)
        return open_queue(sched, add_family(sched, def->terms->max_parallel), shape);
    while (sched->queue_by_shape.count <= def->terms->shape)
        MT_PUSH(sched->queue_by_shape, MT_NONE);
    if (sched->queue_by_shape.at[def->terms->shape] == MT_NONE)
        sched->queue_by_shape.at[def->terms->shape] = open_queue(sched, MT_NONE, shape);
    return sched->queue_by_shape.at[def->terms->shape];
}

void mt_ready_open_queues(struct mt_sched *sched, uint32_t id) {
    const struct mt_def *def = &sched->workload->defs.at[id];
    struct mt_variety *variety = mt_variety_create(def);
    sched->defs.at[id].queue = queue_for_def(sched, def);
    if (!variety)
        return;
    MT_PUSH(sched->varieties, variety);
    sched->defs.at[id].variety = (uint32_t)sched->varieties.count;
    for (uint32_t at = 0; at != MT_NONE; at = mt_variety_next_kind(variety, at)) {
        struct mt_task_request request =
            mt_request_of(sched->workload, def, def->first_task + at, MT_FIRST_STEPS);
        mt_ready_open_queue(sched, id, &request.shape);
    }
}

uint32_t mt_queue_at_steps(const struct mt_sched *sched, uint32_t task, struct mt_steps steps) {
    struct mt_task_request request =
        mt_request_of(sched->workload, mt_sched_def_of(sched, task), task, steps);
    uint64_t key;
    uint32_t id =
        find_queue(sched, owner_of(sched, sched->defs.at[sched->tasks.at[task].def].queue),
                   &request.shape, &key);
    MT_ASSERT(id != MT_NONE);
    return id;
}
