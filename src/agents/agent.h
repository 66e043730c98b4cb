/* An agent offers its host's capacity to rank 0, and runs the orders that rank 0 sends. Processes
 * go to its keeper and calls to a thread, so its loop is always free to answer pings. */
#ifndef MT_AGENTS_AGENT_H
#define MT_AGENTS_AGENT_H

#include "comm/transport.h"
#include "comm/world.h"
#include "exec/keeper_client.h"

struct mt_agent_options {
    struct mt_hello hello;
    struct mt_words job_env;  /* from rank 0 of its own job */
    struct mt_words host_env; /* variables that differ between hosts, so are not rank 0's */
};

struct mt_node_agent;

/* Takes over the keeper. `options` must outlive the agent. */
struct mt_node_agent *mt_agent_create(struct mt_world *world, struct mt_loop *loop,
                                      struct mt_transport *transport, struct mt_keeper *keeper,
                                      const struct mt_agent_options *options);
/* Ends whatever still runs, and says how the process should leave MPI. */
struct mt_dismissal mt_agent_destroy(struct mt_node_agent *agent);

/* This process was told to terminate: its tasks are interrupted, and it takes no more. */
void mt_agent_interrupt(struct mt_node_agent *agent);
bool mt_agent_is_done(const struct mt_node_agent *agent);

#endif
