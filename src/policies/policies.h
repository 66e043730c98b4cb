/* Lists the scheduling policies, and finds one by name. Each implements sched/policy.h. */
#ifndef MT_POLICIES_POLICIES_H
#define MT_POLICIES_POLICIES_H

#include "sched/policy.h"

extern const struct mt_policy mt_policy_fifo, mt_policy_blevel, mt_policy_heft, mt_policy_cpop,
    mt_policy_peft, mt_policy_search, mt_policy_srtf, mt_policy_srsf, mt_policy_learned;

/* The order of blevel. Planning policies use it for the tasks that their plan does not bind. */
void mt_order_by_bottom_level(struct mt_newcomers newcomers, int64_t *keys);

const struct mt_policy *mt_policy_find(const char *name, struct mt_error *error);

#endif
