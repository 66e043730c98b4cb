/* The agents and hosts of a run, as they introduced themselves. */
#ifndef MT_RANK0_ROSTER_H
#define MT_RANK0_ROSTER_H

#include "rank0/cores.h"
#include "rank0/run.h"
#include "site/grant.h"

struct mt_peer {
    mt_buf introduction;
    struct mt_hello hello; /* points into the above */
    bool is_lost;          /* declared dead: nothing that it says counts any more */
    bool is_retired;       /* alive, with a thread that will never return */
    uint32_t agent;
    int64_t silence_us;
};

struct mt_host_devices {
    struct mt_host_grant grant;
    struct mt_cores cores; /* the grant's */
    bool pins, is_crowded;
};

struct mt_roster {
    uint32_t size;
    struct mt_peer *peers; /* by rank */
    uint32_t first_agent_rank;
    mt_buf own_survey; /* of a rank 0 that is no agent, whose cores and GPUs count too */
    mt_ids ranks;      /* by agent */
    MT_VEC(struct mt_host_devices) hosts; /* as in the pool */
};

struct mt_roster mt_roster_create(const struct mt_world *world);
void mt_roster_release(struct mt_roster *roster);
void mt_roster_add_hello(struct mt_roster *roster, uint32_t rank, struct mt_reader hello);
uint32_t mt_roster_host_count(const struct mt_roster *roster); /* once all have said hello */
/* Once all have said hello: checks that they agree, and adds them to the pool in order of rank. */
bool mt_roster_fill_pool(struct mt_roster *roster, const struct mt_run_options *options,
                         struct mt_names *resources, struct mt_pool *pool, struct mt_error *error);

#endif
