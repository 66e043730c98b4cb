/* Builds the pool that a cluster file describes. */
#include "sim/simulator.h"

struct mt_pool *mt_sim_pool(const struct mt_cluster *cluster, enum mt_slot_policy policy,
                            bool groups_by_host) {
    struct mt_pool *pool = mt_pool_create(policy);
    MT_EACH (kind, cluster->kinds) {
        for (uint32_t copy = 1; copy <= kind->count; copy++) {
            char *name = !kind->name       ? mt_format("h%zu", pool->hosts.count + 1)
                         : kind->count > 1 ? mt_format("%s%u", kind->name, copy)
                                           : mt_strdup(kind->name);
            uint32_t host = mt_pool_add_host(
                pool,
                &(struct mt_host_spec){.name = name,
                                       .memory_bytes = kind->memory_bytes < 0 ? MT_UNLIMITED
                                                                              : kind->memory_bytes,
                                       .gpus = kind->gpus});
            const char *group = kind->group ? kind->group : groups_by_host ? name : "default";
            for (uint32_t agent = 0; agent < kind->agents; agent++)
                mt_pool_add_agent(pool,
                                  &(struct mt_agent_spec){host, group, kind->slots, kind->speed});
            free(name);
        }
    }
    return pool;
}
