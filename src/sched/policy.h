/* The interface between a scheduling policy and the core. A policy orders the ready tasks, and may
 * also plan a timetable for them. A task's `priority` outranks every policy. */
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
    bool is_bound; /* the task may start only in its lane */
    int64_t start_us;
    int64_t stray_us; /* after this time, the task takes any agent rather than wait for its lane */
};

/* A lane is one slot of an agent, with the tasks that are to run there in order. */
struct mt_planned_lane {
    uint32_t agent;
    mt_ids tasks;
    size_t next;      /* the core maintains `next` and `running` */
    uint32_t running; /* the task that it last started, or MT_NONE */
};

struct mt_timetable {
    struct mt_planned_task *entries; /* by task; the policy receives them zeroed */
    MT_VEC(struct mt_planned_lane) lanes;
};

/* The definitions that are new to the core. No earlier one waits for them. */
struct mt_newcomers {
    const struct mt_workload *workload;
    uint32_t first_def;
    int64_t typical_us; /* what to assume of a task without an estimate */
};

struct mt_policy {
    const char *name;
    /* Fills one key per newcomer. Ready tasks go by the smaller key, then by file order. */
    void (*order)(struct mt_newcomers newcomers, int64_t *keys);
    bool is_longest_first; /* a key is lower by as much as the estimate is longer */
    /* A large task that others keep passing may be moved to the front of its priority. */
    bool may_reorder;
    /* Optional: says which agent runs which tasks, in which order. */
    void (*plan)(const struct mt_plan_request *request, struct mt_timetable *timetable);
    /* Optional: a task's key is then its work left times this weight. A task with a smaller key
     * preempts one with a larger key, and no room is held for blocked tasks. */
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
