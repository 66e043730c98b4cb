/* Holds the parts of an agent that its gangs use. The agent owns them, and gangs only borrow. */
#ifndef MT_AGENTS_SERVICES_H
#define MT_AGENTS_SERVICES_H

#include "comm/transport.h"
#include "comm/world.h"
#include "exec/calls.h"
#include "exec/keeper_client.h"
#include "os/worker.h"

struct mt_services {
    struct mt_world *world;
    struct mt_loop *loop;
    struct mt_transport *transport;
    struct mt_keeper *keeper;
    struct mt_calls *calls;
    struct mt_worker *disk;  /* for the run directory */
    struct mt_worker *teams; /* forms sub-communicators, in the order that rank 0 gave */
    MT_VEC(struct mt_pmix_server *) pmix_servers;
    uint32_t pmix_servers_started;
    char *run_dir;
    uint32_t session, id;
    size_t processes; /* orders with the keeper whose result or output is still to come */
};

#endif
