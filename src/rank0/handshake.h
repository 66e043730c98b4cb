/* Lets an agent enter a run, at the run's start or at any later time.
 *
 * The agent says hello. Rank 0 welcomes it with its id and the run's settings. The agent checks
 * that it can see the run's folders, and says that it is ready. The run begins once all agents of
 * rank 0's own job are ready. A later agent gets work once all agents of its host are ready. */
#ifndef MT_RANK0_HANDSHAKE_H
#define MT_RANK0_HANDSHAKE_H

#include "rank0/console.h"

struct mt_handshake;

struct mt_handshake *mt_handshake_create(const struct mt_run_context *run, struct mt_roster *roster,
                                         mt_hosts *hosts, struct mt_console *console);
void mt_handshake_destroy(struct mt_handshake *handshake);

void mt_handshake_hello(struct mt_handshake *handshake, mt_address from, struct mt_reader hello);
/* Welcomes the agents of rank 0's own job. */
void mt_handshake_welcome_first(struct mt_handshake *handshake);
/* `refusal` says why the agent cannot work, or is NULL. */
void mt_handshake_ready(struct mt_handshake *handshake, struct mt_peer *peer, const char *refusal);

/* The next three concern the agents of rank 0's own job. The last gives their first refusal. */
bool mt_handshake_all_said_hello(const struct mt_handshake *handshake);
bool mt_handshake_all_answered(const struct mt_handshake *handshake);
const char *mt_handshake_refusal(const struct mt_handshake *handshake);

/* Welcomes agents that came after the start, and adds their hosts to the pool. */
void mt_handshake_step(struct mt_handshake *handshake);

/* The journal's record of an agent that is in the pool. */
struct mt_agent_record mt_peer_record(const struct mt_run_context *run, const struct mt_peer *peer);

#endif
