/* A node agent: offers its host's capacity to rank 0, and runs what it is sent. */
#ifndef MT_AGENTS_AGENT_H
#define MT_AGENTS_AGENT_H

#include "comm/transport.h"
#include "comm/world.h"
#include "exec/keeper_client.h"

struct mt_agent_options {
    struct mt_hello hello;
    struct mt_words host_env; /* what differs between hosts, so is not taken from rank 0 */
};

struct mt_node_agent;

/* Takes over the keeper. The options outlive it. */
struct mt_node_agent *mt_agent_create(struct mt_world *world, struct mt_loop *loop,
                                      struct mt_transport *transport, struct mt_keeper *keeper,
                                      const struct mt_agent_options *options);
/* Ends whatever still runs, and says how the process should leave MPI. */
struct mt_dismissal mt_agent_destroy(struct mt_node_agent *agent);

/* This process was told to terminate: its tasks are interrupted, and it takes no more. */
void mt_agent_interrupt(struct mt_node_agent *agent);
bool mt_agent_is_done(const struct mt_node_agent *agent);

#endif
