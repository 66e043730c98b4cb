/* Gives each task its ready queue. Tasks of the same shape share one, except that some arrays have
 * a family of their own: see mt_family. */
#include "base/hash.h"
#include "sched/core.h"

#include <string.h>

/* Returns the queue, or MT_NONE. `*key` is where it is, or would be, in `queue_by_hash`. */
static uint32_t find_queue(const struct mt_sched *sched, uint32_t family,
                           const struct mt_shape *shape, uint64_t *key) {
    *key = mt_hash_pair(mt_hash_bytes(shape, offsetof(struct mt_shape, needs) +
                                                 shape->need_count * sizeof *shape->needs),
                        family);
    for (;; ++*key) {
        uint32_t id = mt_map_get(&sched->queue_by_hash, *key);
        if (id == MT_NONE || (sched->queues.at[id].family == family &&
                              memcmp(&sched->queues.at[id].shape, shape, sizeof *shape) == 0))
            return id;
    }
}

static uint32_t open_queue(struct mt_sched *sched, uint32_t family, const struct mt_shape *shape) {
    uint64_t key;
    uint32_t id = find_queue(sched, family, shape, &key);
    if (id != MT_NONE)
        return id;
    id = (uint32_t)sched->queues.count;
    MT_PUSH(sched->queues, (struct mt_queue){.shape = *shape, .family = family});
    mt_map_put(&sched->queue_by_hash, key, id);
    return id;
}

static uint32_t family_of(const struct mt_sched *sched, uint32_t def) {
    return sched->queues.at[sched->defs.at[def].queue].family;
}

void mt_ready_open_queue(struct mt_sched *sched, uint32_t def, const struct mt_shape *shape) {
    open_queue(sched, family_of(sched, def), shape);
}

static uint32_t queue_for_def(struct mt_sched *sched, const struct mt_def *def, bool varies) {
    const struct mt_shape *shape = mt_def_shape(sched->workload, def);
    uint32_t most = def->terms->max_parallel;
    if (most > 0 || varies) {
        MT_PUSH(sched->families, (struct mt_family){.max_parallel = most > 0 ? most : UINT32_MAX,
                                                    .active_queue = MT_NONE});
        return open_queue(sched, (uint32_t)sched->families.count - 1, shape);
    }
    while (sched->queue_by_shape.count <= def->terms->shape)
        MT_PUSH(sched->queue_by_shape, MT_NONE);
    if (sched->queue_by_shape.at[def->terms->shape] == MT_NONE)
        sched->queue_by_shape.at[def->terms->shape] = open_queue(sched, MT_NONE, shape);
    return sched->queue_by_shape.at[def->terms->shape];
}

void mt_ready_open_queues(struct mt_sched *sched, uint32_t id) {
    const struct mt_def *def = &sched->workload->defs.at[id];
    struct mt_variety *variety = mt_variety_create(def);
    sched->defs.at[id].queue = queue_for_def(sched, def, variety != NULL);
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
        find_queue(sched, family_of(sched, sched->tasks.at[task].def), &request.shape, &key);
    MT_ASSERT(id != MT_NONE);
    return id;
}
