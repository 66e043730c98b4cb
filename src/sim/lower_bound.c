/* Computes a makespan that no schedule on the pool can beat. */
#include "policies/policies.h"
#include "sim/simulator.h"

#include <math.h>

/* The times before which none of a definition's tasks, and not all of them, can have ended. */
struct ends {
    double first_us, last_us;
};

/* The work of its shortest and its longest task at speed 1, on the host that suits them best. */
static struct ends least_work(const struct mt_def *def, int64_t typical_us) {
    if (def->task_count == 0)
        return (struct ends){0};
    double factor = mt_best_host_factor(def);
    if (def->duration_us == MT_UNKNOWN_US && def->estimate_us != MT_UNKNOWN_US)
        return (struct ends){(double)mt_def_least_estimate_us(def) * factor,
                             (double)def->estimate_us * factor};
    double work_us = (double)mt_true_work_us(def, def->first_task, typical_us) * factor;
    return (struct ends){work_us, work_us};
}

int64_t mt_sim_lower_bound_us(const struct mt_workload *workload, const struct mt_pool *pool) {
    struct ends *ends = mt_alloc(workload->defs.count, sizeof *ends);
    double path_us = 0, work_us = 0, speed = 0;
    int64_t typical_us = mt_typical_estimate_us(workload);
    int64_t least_per_agent = pool->tally.slots, least_per_host = pool->tally.slots;
    for (uint32_t agent = 0; agent < pool->agents.count; agent++) {
        speed += pool->agents.at[agent].speed * (double)mt_agent_slots(pool, agent)->capacity;
        least_per_agent = MT_MIN(least_per_agent, mt_agent_slots(pool, agent)->capacity);
    }
    MT_EACH (host, pool->hosts)
        least_per_host = MT_MIN(least_per_host, host->tally.slots);
    MT_EACH (id, workload->order) {
        const struct mt_def *def = &workload->defs.at[*id];
        struct ends own = least_work(def, typical_us);
        double start_us = (double)def->submit_at_us;
        for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
            const struct mt_edge *edge = &workload->edges.at[index];
            bool is_whole = edge->kind != MT_AFTER_EACH && edge->from_task == MT_NONE;
            start_us =
                fmax(start_us, is_whole ? ends[edge->from].last_us : ends[edge->from].first_us);
        }
        ends[*id] = (struct ends){start_us + own.first_us / pool->top_speed,
                                  start_us + own.last_us / pool->top_speed};
        path_us = fmax(path_us, ends[*id].last_us);
        uint32_t alike = def->terms->series ? 1 : def->task_count;
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count;
             task += alike) {
            struct mt_shape shape = mt_request_of(workload, def, task, MT_FIRST_STEPS).shape;
            int64_t per_unit = shape.layout == MT_LAYOUT_HOSTS   ? least_per_host
                               : shape.layout == MT_LAYOUT_NODES ? least_per_agent
                                                                 : shape.cpus;
            work_us += (double)mt_true_work_us(def, task, typical_us) * mt_best_host_factor(def) *
                       alike * shape.width * (double)per_unit;
        }
    }
    free(ends);
    return llround(fmin(fmax(path_us, work_us / speed), MT_FARTHEST_US));
}
