/* Drives the core with simulated time, and writes the journal that a live run would. */
#ifndef MT_SIM_SIMULATOR_H
#define MT_SIM_SIMULATOR_H

#include "formats/cluster.h"
#include "model/identity.h"
#include "sched/sched.h"

enum mt_overhead { MT_OVERHEAD_NONE, MT_OVERHEAD_ON_RESTART, MT_OVERHEAD_EVERY_EVENT };

struct mt_sim_options {
    enum mt_overhead overhead;
    int64_t interval_us; /* decide only at its multiples; 0: at every arrival and end */
    double noise;        /* true durations vary evenly by up to this fraction */
    /* Called now and then with the tasks that have ended. May be NULL. */
    void (*on_progress)(uint32_t ended, uint32_t total);
};

/* Agents are ranks from 1, in the order of the cluster file. */
struct mt_pool *mt_sim_pool(const struct mt_cluster *cluster, enum mt_slot_policy policy,
                            bool groups_by_host);
/* Returns the journal. The identities are those of a first session, and are stamped. */
mt_buf mt_simulate(const struct mt_identities *identities, struct mt_pool *pool,
                   const struct mt_sched_options *scheduling, const struct mt_sim_options *options);
/* No schedule is shorter than the critical path on the fastest agent, nor than all work at the
 * speed of all slots together. */
int64_t mt_sim_lower_bound_us(const struct mt_workload *workload, const struct mt_pool *pool);

#endif
