/* A transport carries messages between rank 0 and the agents: over MPI in a live run, and through
 * memory in a test.
 *
 * Messages from one address to another arrive whole and in order, or from some point on not at all.
 * Sending never blocks, and nothing reports a death: that is for heartbeats to find. An address
 * means something only to its transport. It is not an agent's id, which rank 0 gives out. */
#ifndef MT_COMM_TRANSPORT_H
#define MT_COMM_TRANSPORT_H

#include "comm/messages.h"

typedef uint32_t mt_address;

enum { MT_RANK0_ADDRESS = 0 };

typedef void mt_message_fn(void *context, mt_address from, enum mt_message type,
                           struct mt_reader body);

/* One process can be both rank 0 and an agent. A message's type says which of them it is for. */
enum mt_role { MT_ROLE_RANK0, MT_ROLE_AGENT, MT_ROLE_COUNT };

enum mt_peer_news { MT_PEER_IS_LATE, MT_PEER_IS_DEAD };

struct mt_transport;

struct mt_transport_table {
    mt_buf *(*begin)(struct mt_transport *transport, mt_address to, enum mt_message type);
    void (*note_peer)(struct mt_transport *transport, mt_address peer, enum mt_peer_news news);
};

/* Each kind of transport has this as its first member. */
struct mt_transport {
    const struct mt_transport_table *table;
    struct {
        mt_message_fn *handler;
        void *context;
    } listeners[MT_ROLE_COUNT];
};

static inline void mt_transport_listen(struct mt_transport *transport, enum mt_role role,
                                       mt_message_fn *handler, void *context) {
    transport->listeners[role].handler = handler;
    transport->listeners[role].context = context;
}

/* Write the body into the returned buffer, before the next message is begun. */
static inline mt_buf *mt_message_begin(struct mt_transport *transport, mt_address to,
                                       enum mt_message type) {
    return transport->table->begin(transport, to, type);
}

/* Rank 0 reports a peer that is late or dead. What was already written to a dead peer is still
 * sent, and nothing after that. */
static inline void mt_transport_note_peer(struct mt_transport *transport, mt_address peer,
                                          enum mt_peer_news news) {
    transport->table->note_peer(transport, peer, news);
}

/* For the transports themselves: hands a message that has arrived to its listener. */
static inline void mt_transport_deliver(const struct mt_transport *transport, mt_address from,
                                        enum mt_message type, struct mt_reader body) {
    enum mt_role role = type >= MT_MSG_FIRST_TO_AGENT ? MT_ROLE_AGENT : MT_ROLE_RANK0;
    if (transport->listeners[role].handler)
        transport->listeners[role].handler(transport->listeners[role].context, from, type, body);
}

/* Rank 0 asks each agent for a sign of life this many times within the heartbeat time-out. */
enum { MT_PINGS_PER_TIMEOUT = 8 };

static inline int64_t mt_ping_interval_us(int64_t heartbeat_timeout_us) {
    return heartbeat_timeout_us / MT_PINGS_PER_TIMEOUT;
}

/* How long an agent goes on without hearing rank 0. It gives up, and ends its tasks, before rank 0
 * can declare it lost and run them elsewhere. */
static inline int64_t mt_lease_us(int64_t heartbeat_timeout_us) {
    return (MT_PINGS_PER_TIMEOUT - 2) * mt_ping_interval_us(heartbeat_timeout_us);
}

#endif
