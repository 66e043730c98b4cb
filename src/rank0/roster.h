/* Keeps the list of agents. An agent has two numbers: its id, which is unique in the session, is
 * what users and the journal see, and is its address in the hub; and its place in the pool, which
 * only the core uses.
 *
 * The agents of the job that begins a session are expected from the start, and their ids are their
 * ranks. Each job that joins gets the next free ids. */
#ifndef MT_RANK0_ROSTER_H
#define MT_RANK0_ROSTER_H

#include "base/map.h"
#include "comm/transport.h"

struct mt_peer {
    uint32_t id;
    struct mt_job *job; /* see hub.h */
    uint32_t agent;     /* its place in the pool, or MT_NONE until it has one */
    bool is_ready;
    bool is_leaving;       /* it takes no more work */
    bool is_lost;          /* declared dead: nothing that it says counts any more */
    bool is_retired;       /* alive, but unable to take work or to end in order */
    uint32_t missed_pings; /* since it was last heard */
    struct mt_hello hello; /* points into the next two */
    mt_buf introduction;
    char *group;
    char *refusal; /* why it cannot work, or NULL */
};

typedef MT_VEC(struct mt_peer *) mt_peers;

struct mt_roster {
    struct mt_transport *transport;
    mt_peers all;
    mt_peers by_agent; /* those that are in the pool */
    struct mt_map by_id;
};

void mt_roster_release(struct mt_roster *roster);
struct mt_peer *mt_roster_add(struct mt_roster *roster, uint32_t id);
struct mt_peer *mt_roster_with_id(const struct mt_roster *roster, uint32_t id); /* or NULL */
void mt_peer_take_hello(struct mt_peer *peer, struct mt_reader hello);

static inline mt_buf *mt_to_peer(const struct mt_roster *roster, const struct mt_peer *peer,
                                 enum mt_message type) {
    return mt_message_begin(roster->transport, peer->id, type);
}

static inline mt_buf *mt_to_agent(const struct mt_roster *roster, uint32_t agent,
                                  enum mt_message type) {
    return mt_to_peer(roster, roster->by_agent.at[agent], type);
}

#endif
