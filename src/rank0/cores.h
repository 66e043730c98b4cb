/* Chooses the cores of a host that a task is pinned to. Cores belong to the host, not to agents, so
 * a task gets a compact set even when its slots come from several agents. */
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

/* What a task still wants on one host, while its processes take their cores in turn. */
struct mt_core_wish {
    uint32_t cores;
    uint32_t gpu_node, last_node; /* or MT_NONE */
};

/* Appends the indexes of `count` of the least used cores, and updates `wish`. They are in the GPU's
 * node if it has some, else in the last node if it has enough, else in the tightest node that
 * holds the whole wish, else in as few nodes as possible. */
void mt_cores_take(struct mt_cores *cores, uint32_t count, struct mt_core_wish *wish,
                   mt_ids *taken);

#endif
