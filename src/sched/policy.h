/* What a scheduling policy gives the core. A task's `priority` outranks every policy. */
#ifndef MT_SCHED_POLICY_H
#define MT_SCHED_POLICY_H

#include "model/workload.h"

struct mt_policy {
    const char *name;
    /* Fills one key per definition. Ready tasks go by the smaller key, then by file order. */
    void (*order)(const struct mt_workload *workload, int64_t *keys);
    /* A large task that others keep passing may be moved to the front of its priority. */
    bool may_reorder;
};

#endif
