/* One round of pings to the agents of a job. On a host with many, the first gets one ping for all,
 * passes it on and returns the answers together, so a round costs two messages a host.
 *
 * An agent that has missed a ping gets the next one directly. So the silence of one agent is never
 * held against another. */
#ifndef MT_RANK0_PINGS_H
#define MT_RANK0_PINGS_H

#include "base/map.h"
#include "comm/transport.h"

/* Starts zeroed, but for the transport. */
struct mt_pings {
    struct mt_transport *transport;
    MT_VEC(mt_ids) hosts;
    struct mt_map place_of_host;
    uint32_t last_host, last_place;
};

/* Counts the ping in `*missed`. Returns false, and sends nothing, if the agent has been silent for
 * the heartbeat time-out. `host` is MT_NONE until the agent has said hello. */
bool mt_pings_add(struct mt_pings *pings, mt_address agent, uint32_t host, uint32_t *missed);
/* Sends the pings that are left, and releases the round. */
void mt_pings_finish(struct mt_pings *pings);

#endif
