/* Plays one agent's part in a multi-node task. The task's agents are the members of a gang, and the
 * first is its root.
 *
 * Rank 0 has every member prepare, and says go only when all have answered. Only then do the
 * members of a call form its sub-communicator, since that would hang on a dead member. Each member
 * starts its own processes and reports once. Rank 0 ends the gang when all have reported. */
#ifndef MT_AGENTS_GANG_H
#define MT_AGENTS_GANG_H

#include "agents/services.h"

struct mt_gang;

struct mt_gang *mt_gang_prepare(struct mt_services *services, struct mt_reader message);
/* Frees nothing if a thread is still working on the gang. */
void mt_gang_destroy(struct mt_gang *gang);
struct mt_ticket mt_gang_ticket(const struct mt_gang *gang);

void mt_gang_go(struct mt_gang *gang, uint32_t port);
void mt_gang_stop(struct mt_gang *gang, const struct mt_stop *stop);
void mt_gang_process_ended(struct mt_gang *gang, const struct mt_result *result);
void mt_gang_run_shell(struct mt_gang *gang, const char *script);
void mt_gang_wire(struct mt_gang *gang, struct mt_reader frame); /* from another member */
/* `message` is the rest of MT_MSG_GANG_END. */
void mt_gang_end(struct mt_gang *gang, struct mt_reader message);

int64_t mt_gang_step(struct mt_gang *gang, int64_t now_us);
bool mt_gang_is_over(const struct mt_gang *gang, int64_t now_us);
/* Whether forming the sub-communicator has taken so long that its thread counts as lost. */
bool mt_gang_is_stuck(const struct mt_gang *gang);

#endif
