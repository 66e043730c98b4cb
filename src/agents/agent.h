/* A node agent: offers its host's capacity to rank 0, and runs what it is sent. */
#ifndef MT_AGENTS_AGENT_H
#define MT_AGENTS_AGENT_H

#include "agents/keeper_client.h"
#include "comm/transport.h"
#include "comm/world.h"

/* What each rank may choose for itself. */
struct mt_agent_options {
    const char *error; /* what was wrong with its command line, for rank 0 to say; or NULL */
    const char *group;
    uint32_t slots;       /* 0: a share of the host's cores */
    int64_t memory_bytes; /* -1: as detected */
    double speed;
    struct mt_words resources; /* NAME=N */
    struct mt_words host_env;
};

struct mt_agent_exit {
    bool all_ranks_live;
    int status;
};

struct mt_node_agent;

/* Takes over the keeper. The options outlive it. */
struct mt_node_agent *mt_agent_create(struct mt_world *world, struct mt_loop *loop,
                                      struct mt_transport *transport, struct mt_keeper *keeper,
                                      const struct mt_agent_options *options);
/* Ends whatever still runs, and says how the process should leave MPI. */
struct mt_agent_exit mt_agent_destroy(struct mt_node_agent *agent);

/* This process was told to terminate: its tasks are interrupted, and it takes no more. */
void mt_agent_interrupt(struct mt_node_agent *agent);
bool mt_agent_is_done(const struct mt_node_agent *agent);

#endif
