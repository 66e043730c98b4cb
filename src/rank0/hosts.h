/* Adds hosts and their agents to the pool. Each agent reports only a part of what its host offers,
 * so a host enters together with all its agents, and its cores are divided among them. */
#ifndef MT_RANK0_HOSTS_H
#define MT_RANK0_HOSTS_H

#include "rank0/context.h"
#include "rank0/cores.h"
#include "rank0/roster.h"
#include "site/capacity.h"

struct mt_host_devices {
    struct mt_host_capacity capacity;
    struct mt_cores cores; /* those that it may use */
    bool pins, is_crowded;
};

/* In the pool's order. */
typedef struct mt_hosts {
    struct mt_host_devices *at;
    size_t count, capacity;
} mt_hosts;

/* `peers` must be all the agents of one job. Checks that their hellos agree, and adds
 * them to the pool in the given order. Agents that joined later and are lost are left out. */
bool mt_hosts_add(mt_hosts *hosts, const struct mt_run_context *run, const mt_peers *peers,
                  mt_peers *by_agent, struct mt_error *error);
void mt_hosts_release(mt_hosts *hosts);

#endif
