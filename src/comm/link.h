/* Messages between rank 0 and the agents, with nobody spinning and nobody sleeping through one.
 *
 * Within a host, a doorbell follows each message. A bell cannot cross hosts, so rank 0 and one
 * watcher per other host poll, ever more rarely while nothing comes, and rank 0 asks the watcher
 * to ring for its neighbours. Data never passes through a watcher, so none is lost with it.
 *
 * Agents may also write to each other. If the sender cannot ring, it asks rank 0 to see to it. */
#ifndef MT_COMM_LINK_H
#define MT_COMM_LINK_H

#include "comm/messages.h"
#include "comm/world.h"
#include "os/loop.h"

typedef void mt_message_fn(void *context, uint32_t from, enum mt_message type,
                           struct mt_reader body);

enum mt_link_side { MT_SIDE_SCHEDULER, MT_SIDE_AGENT };

struct mt_link;

/* Adds the step that receives. Add those that use the link, then call mt_link_add_send_step. */
struct mt_link *mt_link_create(struct mt_world *world, struct mt_loop *loop);
void mt_link_add_send_step(struct mt_link *link);
void mt_link_destroy(struct mt_link *link);
void mt_link_listen(struct mt_link *link, enum mt_link_side side, mt_message_fn *handler,
                    void *context);

/* Write the body into the returned buffer. It leaves at the end of the loop's turn. */
mt_buf *mt_link_begin(struct mt_link *link, uint32_t to, enum mt_message type);
/* Sends all that is written and waits, for a bounded time, until it has left. */
void mt_link_drain(struct mt_link *link);

/* For rank 0: where an agent lives, that one is late, and that one has died. */
void mt_link_locate(struct mt_link *link, uint32_t rank, uint32_t host_id, bool polls);
void mt_link_doubt(struct mt_link *link, uint32_t rank);
void mt_link_forget(struct mt_link *link, uint32_t rank);
/* For an agent: whether it finds messages without being rung for. */
bool mt_link_polls(const struct mt_link *link);

/* How often rank 0 asks each agent for a sign of life. */
static inline int64_t mt_heartbeat_interval_us(const struct mt_world *world) {
    return world->settings.heartbeat_timeout_us / 8;
}

/* How long an agent goes on without hearing rank 0. It gives up, and ends its tasks, before rank 0
 * can declare it lost and run them elsewhere. */
static inline int64_t mt_lease_us(const struct mt_world *world) {
    return 6 * mt_heartbeat_interval_us(world);
}

#endif
