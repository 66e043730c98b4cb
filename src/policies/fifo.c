/* First come, first served: tasks start in the order of `submit_at`, then in file order. */
#include "policies/policies.h"

static void order(struct mt_newcomers newcomers, int64_t *keys) {
    for (size_t def = newcomers.first_def; def < newcomers.workload->defs.count; def++)
        *keys++ = newcomers.workload->defs.at[def].submit_at_us;
}

const struct mt_policy mt_policy_fifo = {.name = "fifo", .order = order};
