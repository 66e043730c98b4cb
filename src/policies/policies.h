/* The scheduling policies, one file each. */
#ifndef MT_POLICIES_POLICIES_H
#define MT_POLICIES_POLICIES_H

#include "sched/policy.h"

extern const struct mt_policy mt_policy_fifo, mt_policy_blevel;

const struct mt_policy *mt_policy_find(const char *name, struct mt_error *error);

/* What to assume of a task without an estimate: the mean of the others, or one second. */
int64_t mt_typical_estimate_us(const struct mt_workload *workload);

#endif
