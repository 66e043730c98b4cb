/* Runs `call` tasks. They run one at a time on a thread of the agent, so that a long one never
 * holds up the loop and its heartbeat. */
#ifndef MT_EXEC_CALLS_H
#define MT_EXEC_CALLS_H

#include "comm/messages.h"
#include "comm/team.h"
#include "os/loop.h"

struct mt_call_handlers {
    void (*on_result)(void *context, struct mt_reader result);
    void (*on_returned)(void *context, struct mt_ticket ticket);
    /* A call is overdue and cannot be killed. Its result follows; the agent must take no work. */
    void (*on_stuck)(void *context, const char *why);
    void *context;
};

struct mt_calls;

struct mt_calls *mt_calls_create(struct mt_loop *loop, struct mt_call_handlers handlers);
void mt_calls_welcome(struct mt_calls *calls, const struct mt_welcome *welcome);
/* Returns false, and frees nothing, if a call is still running. */
bool mt_calls_destroy(struct mt_calls *calls);

/* `team` is NULL for a task on this agent alone. */
void mt_calls_run(struct mt_calls *calls, struct mt_reader order, const struct mt_team *team);
void mt_calls_recall(struct mt_calls *calls, uint32_t booking);
void mt_calls_stop(struct mt_calls *calls, const struct mt_stop *stop);
int64_t mt_calls_step(struct mt_calls *calls, int64_t now_us);

#endif
