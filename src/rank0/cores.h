/* Which cores of a host a task is pinned to. Cores belong to the host, not to agents, so a task
 * gets a compact set even when its slots come from several agents. */
#ifndef MT_RANK0_CORES_H
#define MT_RANK0_CORES_H

#include "base/buf.h"

struct mt_core {
    uint32_t node; /* NUMA */
    uint32_t users;
    struct mt_reader processors;
};

/* In the topology's order, so that a node's cores stand together and neighbours share caches. */
struct mt_cores {
    struct mt_core *at;
    size_t count, capacity;
};

/* Appends the indexes of `count` of the least used cores: in `near_node` (MT_NONE: any) if it has
 * some, else in the tightest node that holds them all, else in as few nodes as possible. */
void mt_cores_take(struct mt_cores *cores, uint32_t count, uint32_t near_node, mt_ids *taken);

#endif
