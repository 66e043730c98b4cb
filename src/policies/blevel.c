/* Bottom level: the task with the longest chain of work from its start to the end goes first. */
#include "policies/policies.h"

#define LONGEST_CHAIN_US (INT64_MAX / 4)

void mt_order_by_bottom_level(const struct mt_workload *workload, int64_t *keys) {
    int64_t typical_us = mt_typical_estimate_us(workload);
    for (size_t i = workload->order.count; i-- > 0;) {
        uint32_t id = workload->order.at[i];
        const struct mt_def *def = &workload->defs.at[id];
        int64_t own_us = def->estimate_us == MT_UNKNOWN_US ? typical_us : def->estimate_us;
        keys[id] = MT_MAX(keys[id] - own_us, -LONGEST_CHAIN_US);
        for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++) {
            uint32_t parent = workload->edges.at[edge].from;
            keys[parent] = MT_MIN(keys[parent], keys[id]);
        }
    }
}

const struct mt_policy mt_policy_blevel = {.name = "blevel",
                                           .order = mt_order_by_bottom_level,
                                           .is_longest_first = true,
                                           .may_reorder = true};
