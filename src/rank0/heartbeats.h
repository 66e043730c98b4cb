/* Finds agents that have died or fallen silent, since MPI reports no death that can be relied on.
 *
 * Rank 0 pings every agent, and one that misses a whole time-out of pings is lost. Silence is
 * counted in pings and not by the clock, so a pause of rank 0 is held against nobody. A keeper that
 * outlives its agent leaves a death notice in the run directory, which saves waiting for the
 * time-out. Agents behind a relay are pinged by that. */
#ifndef MT_RANK0_HEARTBEATS_H
#define MT_RANK0_HEARTBEATS_H

#include "rank0/hub.h"

struct mt_heartbeat_handlers {
    void (*on_lost)(void *context, const struct mt_peer *peer, const char *sign);
    void (*on_beat)(void *context);                      /* after each round of pings */
    void (*on_absent_death)(void *context, uint32_t id); /* of an agent that is not in the roster */
    void *context;
};

struct mt_heartbeats;

struct mt_heartbeats *mt_heartbeats_create(const struct mt_run_context *run,
                                           struct mt_roster *roster,
                                           struct mt_heartbeat_handlers handlers);
void mt_heartbeats_destroy(struct mt_heartbeats *heartbeats);

/* For the body of an MT_MSG_ALIVE. */
void mt_heartbeats_take_answers(const struct mt_heartbeats *heartbeats, struct mt_reader ids);
int64_t mt_heartbeats_step(struct mt_heartbeats *heartbeats, int64_t now_us);
/* `sign` is what showed it, or NULL if the user has been told about its whole job. */
void mt_heartbeats_lose(const struct mt_heartbeats *heartbeats, struct mt_peer *peer,
                        const char *sign);
/* Reads no more death notices. True once no thread is at work. */
bool mt_heartbeats_close(struct mt_heartbeats *heartbeats);

#endif
