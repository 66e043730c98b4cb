/* The transport of a process that is rank 0 and the only agent, and so needs no MPI. */
#ifndef MT_COMM_LONE_TRANSPORT_H
#define MT_COMM_LONE_TRANSPORT_H

#include "comm/memory_transport.h"
#include "os/loop.h"

/* The transport lasts as long as the network, which must be empty. */
struct mt_transport *mt_lone_transport_create(struct mt_memory_network *network,
                                              struct mt_loop *loop);

#endif
