/* Bottom level: the task with the longest chain of work from its start to the end goes first. */
#include "policies/policies.h"

#define LONGEST_CHAIN_US (INT64_MAX / 4)

void mt_order_by_bottom_level(struct mt_newcomers newcomers, int64_t *keys) {
    const struct mt_workload *workload = newcomers.workload;
    uint32_t first = newcomers.first_def;
    for (size_t i = workload->order.count; i-- > first;) {
        const struct mt_def *def = &workload->defs.at[workload->order.at[i]];
        int64_t *key = &keys[workload->order.at[i] - first];
        int64_t own_us =
            def->estimate_us == MT_UNKNOWN_US ? newcomers.typical_us : def->estimate_us;
        *key = MT_MAX(*key - own_us, -LONGEST_CHAIN_US);
        for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++) {
            uint32_t parent = workload->edges.at[edge].from;
            if (parent >= first)
                keys[parent - first] = MT_MIN(keys[parent - first], *key);
        }
    }
}

const struct mt_policy mt_policy_blevel = {.name = "blevel",
                                           .order = mt_order_by_bottom_level,
                                           .is_longest_first = true,
                                           .may_reorder = true};
