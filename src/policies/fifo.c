/* First come, first served: tasks start in the order of `submit_at`, then in file order. */
#include "policies/policies.h"

static void order(const struct mt_workload *workload, int64_t *keys) {
    for (size_t def = 0; def < workload->defs.count; def++)
        keys[def] = workload->defs.at[def].submit_at_us;
}

const struct mt_policy mt_policy_fifo = {.name = "fifo", .order = order};
