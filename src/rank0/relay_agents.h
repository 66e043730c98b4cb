/* The agents of a relay's own job. The relay pings them itself, so their leases go on while the run
 * has no leader. It keeps their hellos, to introduce them to each leader in turn. */
#ifndef MT_RANK0_RELAY_AGENTS_H
#define MT_RANK0_RELAY_AGENTS_H

#include "base/error.h"
#include "rank0/pings.h"

struct mt_relay_agent {
    uint32_t rank;
    mt_buf hello;        /* as it came; empty until then */
    mt_buf introduction; /* the hello, with its host's capacity in place of its survey */
    mt_buf leaving;      /* the body of its MT_MSG_LEAVING, or empty */
    uint32_t missed_pings;
    bool is_lost, is_retired;
    bool was_welcomed;
    bool serves_old_clients; /* until it has answered a new leader's welcome */
};

typedef MT_VEC(struct mt_relay_agent) mt_relay_agents;

/* Checks the hellos, and makes the introductions. It may ask this job's batch system, and block. */
bool mt_relay_agents_introduce(mt_relay_agents *agents, struct mt_reader own_survey,
                               struct mt_error *error);
/* Returns false, and sends nothing, if the agent has been silent for the heartbeat time-out. */
bool mt_relay_agent_ping(struct mt_relay_agent *agent, struct mt_pings *pings);
void mt_relay_agents_release(mt_relay_agents *agents);

#endif
