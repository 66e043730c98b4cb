/* A transport within one process, for running rank 0 and many agents without MPI. Nothing arrives
 * by itself: the caller chooses which route delivers next, and so the order of events. */
#ifndef MT_COMM_MEMORY_TRANSPORT_H
#define MT_COMM_MEMORY_TRANSPORT_H

#include "comm/transport.h"

struct mt_memory_network;

struct mt_route {
    mt_address from, to;
};

struct mt_memory_network *mt_memory_network_create(void);
void mt_memory_network_destroy(struct mt_memory_network *network);
/* Addresses are given out from 0. The transport lasts as long as the network. */
struct mt_transport *mt_memory_network_attach(struct mt_memory_network *network);

/* The routes on which messages wait are numbered from 0. A delivery may change these `place`s. */
size_t mt_memory_network_busy_routes(const struct mt_memory_network *network);
struct mt_route mt_memory_network_route(const struct mt_memory_network *network, size_t place);
/* Takes the route's oldest message, and hands it to its listener unless it is to be lost. */
void mt_memory_network_pass(struct mt_memory_network *network, size_t place, bool is_lost);
/* Hands over all of the route's messages, and returns their size in bytes. */
size_t mt_memory_network_pass_all(struct mt_memory_network *network, size_t place);

#endif
