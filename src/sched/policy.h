/* What a scheduling policy gives the core. A task's `priority` outranks every policy. */
#ifndef MT_SCHED_POLICY_H
#define MT_SCHED_POLICY_H

#include "model/workload.h"
#include "sched/pool.h"

/* Planned and simulated times stop here, about 18,000 years on, so that sums cannot overflow. */
#define MT_FARTHEST_US (INT64_C(1) << 59)

struct mt_plan_request {
    const struct mt_workload *workload;
    const struct mt_pool *pool;
    const bool *has_ended; /* by task */
    int64_t now_us;
    double bytes_per_us; /* between hosts; 0: transfers are free */
    uint64_t seed;
    const struct mt_learned_options *learned; /* for that policy; NULL: its defaults */
};

struct mt_planned_task {
    bool is_bound; /* to a lane */
    int64_t start_us;
    int64_t stray_us; /* once the plan has run past this, any agent is better than waiting */
};

struct mt_planned_lane {
    uint32_t agent;
    mt_ids tasks;
    size_t next;      /* these two are the core's */
    uint32_t running; /* the task that it last started, or MT_NONE */
};

struct mt_timetable {
    struct mt_planned_task *entries; /* by task; given zeroed */
    MT_VEC(struct mt_planned_lane) lanes;
};

struct mt_policy {
    const char *name;
    /* Fills one key per definition. Ready tasks go by the smaller key, then by file order. */
    void (*order)(const struct mt_workload *workload, int64_t *keys);
    /* A large task that others keep passing may be moved to the front of its priority. */
    bool may_reorder;
    /* Optional: says which agent runs which tasks, in which order. */
    void (*plan)(const struct mt_plan_request *request, struct mt_timetable *timetable);
    /* Optional: keys are then work left times this, a smaller key preempts a larger one, and no
     * room is held for blocked tasks. */
    double (*weight)(const struct mt_shape *shape);
};

static inline int64_t mt_weighed_work(int64_t work_us, double weight) {
    return (int64_t)MT_MIN((double)work_us * weight, (double)MT_FARTHEST_US);
}

static inline int64_t mt_transfer_us(int64_t bytes, double bytes_per_us) {
    double rounded_us = bytes_per_us > 0 ? (double)bytes / bytes_per_us + 0.5 : 0;
    return (int64_t)MT_MIN(rounded_us, (double)MT_FARTHEST_US);
}

#endif
