/* One agent's part in a multi-node task.
 *
 * Rank 0 has every member prepare, and says go only when all have answered; only then do those of a
 * call form its sub-communicator, which would hang on a dead member. Each member starts its own
 * processes and reports once. Rank 0 ends the gang when all have. */
#ifndef MT_AGENTS_GANG_H
#define MT_AGENTS_GANG_H

#include "agents/services.h"

struct mt_gang;

struct mt_gang *mt_gang_prepare(struct mt_services *services, struct mt_reader message);
/* Abandons one whose threads or processes are still at work. */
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
/* Its sub-communicator will never form, and the thread that tries is lost. */
bool mt_gang_is_stuck(const struct mt_gang *gang);

#endif
