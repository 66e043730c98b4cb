/* Works out how large a pool the running and the ready tasks could fill. */
#include "sched/core.h"

struct count {
    const struct mt_sched *sched;
    uint32_t *waiting;     /* by queue */
    int64_t *family_rooms; /* what max_parallel still allows */
    int64_t *shared_rooms; /* in the order of the pool's shared resources */
};

static void count_waiting(const struct count *count, int64_t longest_us) {
    const struct mt_sched *sched = count->sched;
    for (size_t queue = 0; queue < sched->queues.count; queue++)
        count->waiting[queue] = sched->queues.at[queue].ready;
    MT_EACH (id, sched->live)
        count->waiting[sched->bookings.at[*id].queue] +=
            (uint32_t)mt_booking_queued(&sched->bookings.at[*id]);
    bool has_others = sched->too_late_count > 0 || sched->planned_tasks > 0;
    for (uint32_t task = 0; has_others && task < sched->tasks.count; task++) {
        enum mt_phase phase = sched->tasks.at[task].phase;
        if (phase == MT_PHASE_PLANNED ||
            (phase == MT_PHASE_TOO_LATE && mt_task_estimate_us(sched, task) <= longest_us))
            count->waiting[mt_queue_of(sched, task)]++;
    }
}

/* More hosts raise neither max_parallel nor a shared resource. Takes what those allow. */
static int64_t take_startable(const struct count *count, uint32_t id) {
    const struct mt_queue *queue = &count->sched->queues.at[id];
    const mt_named_counters *shared = &count->sched->pool->shared;
    int64_t amounts[MT_MAX_NEEDS + 1], *rooms[MT_MAX_NEEDS + 1], startable = count->waiting[id];
    size_t limits = 0;
    if (queue->family != MT_NONE) {
        amounts[limits] = 1;
        rooms[limits++] = &count->family_rooms[queue->family];
    }
    for (uint32_t need = 0; need < queue->shape.need_count; need++)
        for (size_t i = 0; i < shared->count; i++)
            if (shared->at[i].resource == queue->shape.needs[need].resource) {
                amounts[limits] = queue->shape.needs[need].amount;
                rooms[limits++] = &count->shared_rooms[i];
            }
    for (size_t i = 0; i < limits; i++)
        startable = MT_MIN(startable, MT_MAX(*rooms[i], 0) / amounts[i]);
    for (size_t i = 0; i < limits; i++)
        *rooms[i] -= startable * amounts[i];
    return startable;
}

static void add_queue(const struct count *count, uint32_t id, double most_growth,
                      struct mt_demand *demand) {
    const struct mt_pool *pool = count->sched->pool;
    const struct mt_queue *queue = &count->sched->queues.at[id];
    const struct mt_shape *shape = &queue->shape;
    int64_t at_once = 0, most_units = 0;
    for (uint32_t group = 0; group < pool->groups.count; group++) {
        int64_t units = mt_pool_group_units(pool, shape, group, MT_WHEN_EMPTY);
        at_once += units / shape->width;
        most_units = MT_MAX(most_units, units);
    }
    if (shape->is_call)
        at_once = MT_MIN(at_once, pool->tally.agents);
    bool awaits_growth = at_once == 0 && !shape->is_call && most_units > 0 &&
                         (double)shape->width <= (double)most_units * most_growth;
    int64_t startable = at_once > 0 || awaits_growth ? take_startable(count, id) : 0;
    if (at_once > 0)
        demand->pools += (double)(startable + queue->bookings) / (double)at_once;
    else if (startable > 0)
        demand->pools += (double)startable * shape->width / (double)most_units;
    demand->has_waiting |= startable > 0;
    demand->awaits_growth |= awaits_growth && startable > 0;
}

struct mt_demand mt_sched_demand(const struct mt_sched *sched, struct mt_demand_limits limits) {
    const struct mt_pool *pool = sched->pool;
    struct count count = {sched, mt_alloc(sched->queues.count, sizeof(uint32_t)),
                          mt_alloc(sched->families.count, sizeof(int64_t)),
                          mt_alloc(pool->shared.count, sizeof(int64_t))};
    count_waiting(&count, limits.longest_us);
    for (size_t i = 0; i < sched->families.count; i++)
        count.family_rooms[i] =
            (int64_t)sched->families.at[i].max_parallel - sched->families.at[i].bookings;
    for (size_t i = 0; i < pool->shared.count; i++)
        count.shared_rooms[i] = pool->counters.at[pool->shared.at[i].counter].free;
    struct mt_demand demand = {0};
    for (uint32_t id = 0;
         id < sched->queues.count && !(demand.has_waiting && demand.pools >= limits.most_pools);
         id++)
        if (count.waiting[id] > 0 || sched->queues.at[id].bookings > 0)
            add_queue(&count, id, limits.groups_grow ? limits.most_pools : 1, &demand);
    free(count.waiting);
    free(count.family_rooms);
    free(count.shared_rooms);
    return demand;
}
