/* Computes a makespan that no schedule on the pool can beat. */
#include "policies/policies.h"
#include "sim/simulator.h"

#include <math.h>

/* The work of one task at speed 1, on the host that suits it best. */
static double least_work_us(const struct mt_def *def, int64_t typical_us) {
    return def->task_count > 0 ? (double)mt_true_work_us(def, typical_us) * mt_best_host_factor(def)
                               : 0;
}

int64_t mt_sim_lower_bound_us(const struct mt_workload *workload, const struct mt_pool *pool) {
    double *ends_us = mt_alloc(workload->defs.count, sizeof *ends_us), path_us = 0, work_us = 0,
           speed = 0;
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
        const struct mt_shape *shape = mt_def_shape(workload, def);
        double own_us = least_work_us(def, typical_us), start_us = (double)def->submit_at_us;
        for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++)
            start_us = fmax(start_us, ends_us[workload->edges.at[edge].from]);
        ends_us[*id] = start_us + own_us / pool->top_speed;
        path_us = fmax(path_us, ends_us[*id]);
        int64_t per_unit = shape->layout == MT_LAYOUT_HOSTS   ? least_per_host
                           : shape->layout == MT_LAYOUT_NODES ? least_per_agent
                                                              : shape->cpus;
        work_us += own_us * def->task_count * shape->width * (double)per_unit;
    }
    free(ends_us);
    return llround(fmin(fmax(path_us, work_us / speed), MT_FARTHEST_US));
}
