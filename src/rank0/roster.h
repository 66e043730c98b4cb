/* Keeps the list of agents. An agent has three numbers: its id, which is unique in the run and is
 * what users and the journal see; its address, which only the transport understands; and its place
 * in the pool, which only the core uses.
 *
 * The agents of rank 0's own MPI job are expected from the start, and their ids are their ranks.
 * Any other gets the next free id when it says hello. */
#ifndef MT_RANK0_ROSTER_H
#define MT_RANK0_ROSTER_H

#include "base/map.h"
#include "comm/transport.h"

struct mt_peer {
    uint32_t id;
    mt_address address;
    uint32_t agent;        /* its place in the pool, or MT_NONE until it has one */
    bool has_joined_later; /* it is not of rank 0's own job */
    bool has_said_hello, is_welcome, is_ready;
    bool is_lost;          /* declared dead: nothing that it says counts any more */
    bool is_retired;       /* alive, but unable to take work or to end in order */
    int64_t end_us;        /* its own deadline, by rank 0's clock; MT_NEVER if it has none */
    uint32_t missed_pings; /* since it was last heard */
    struct mt_hello hello; /* points into `introduction` */
    mt_buf introduction;
};

typedef MT_VEC(struct mt_peer *) mt_peers;

struct mt_roster {
    struct mt_transport *transport;
    mt_peers all;      /* by ascending id */
    mt_peers by_agent; /* those that are in the pool */
    struct mt_map by_address;
};

/* Expects the agents with addresses from `first` up to, but without, `end`. */
struct mt_roster mt_roster_create(struct mt_transport *transport, mt_address first, mt_address end);
void mt_roster_release(struct mt_roster *roster);

/* These return NULL for an unknown agent. */
struct mt_peer *mt_roster_at_address(const struct mt_roster *roster, mt_address address);
struct mt_peer *mt_roster_with_id(const struct mt_roster *roster, uint32_t id);
struct mt_peer *mt_roster_add_hello(struct mt_roster *roster, mt_address address,
                                    struct mt_reader hello);

static inline mt_buf *mt_to_peer(const struct mt_roster *roster, const struct mt_peer *peer,
                                 enum mt_message type) {
    return mt_message_begin(roster->transport, peer->address, type);
}

static inline mt_buf *mt_to_agent(const struct mt_roster *roster, uint32_t agent,
                                  enum mt_message type) {
    return mt_to_peer(roster, roster->by_agent.at[agent], type);
}

#endif
