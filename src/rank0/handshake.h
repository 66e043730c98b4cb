/* Lets an agent enter a run.
 *
 * The agent says hello. Rank 0 welcomes it with its id and the run's settings. The agent checks
 * that it can see the run's folders, and says that it is ready. A session begins once all agents of
 * its first job are ready; jobs.h lets in the others. */
#ifndef MT_RANK0_HANDSHAKE_H
#define MT_RANK0_HANDSHAKE_H

#include "rank0/hub.h"

/* Counts the agents of the first job. */
struct mt_handshake {
    size_t hellos_due, answers_due;
    const char *refusal; /* the first, or NULL */
};

void mt_handshake_hello(struct mt_handshake *handshake, struct mt_peer *peer,
                        struct mt_reader hello);
void mt_peer_welcome(const struct mt_run_context *run, const struct mt_roster *roster,
                     const struct mt_peer *peer);
/* `refusal` says why the agent cannot work, or is NULL. */
void mt_handshake_ready(struct mt_handshake *handshake, struct mt_peer *peer, const char *refusal);

/* The journal's record of an agent that is in the pool. */
struct mt_agent_record mt_peer_record(const struct mt_run_context *run, const struct mt_peer *peer);

#endif
