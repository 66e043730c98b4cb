/* Connects the core to the agents. The core's actions become orders and other messages, and what
 * the agents report becomes events for the core. A report about an attempt that is not running any
 * more has come late, and is ignored. */
#ifndef MT_RANK0_DISPATCH_H
#define MT_RANK0_DISPATCH_H

#include "rank0/attempt_log.h"

struct mt_dispatcher;

struct mt_dispatcher *mt_dispatch_create(const struct mt_run_context *run,
                                         const struct mt_roster *roster, mt_hosts *hosts,
                                         struct mt_attempt_log *log, struct mt_console *console);
void mt_dispatch_destroy(struct mt_dispatcher *dispatch);

/* Carries out all the actions that the core has. */
void mt_dispatch_actions(struct mt_dispatcher *dispatch);
/* Does for an attempt that the core has adopted all that its start would, but send the order. */
void mt_dispatch_adopt(struct mt_dispatcher *dispatch, uint32_t booking, const mt_ids *cores);
/* Handles an agent's message about an attempt. */
void mt_dispatch_message(struct mt_dispatcher *dispatch, const struct mt_peer *from,
                         enum mt_message type, struct mt_reader body);
/* Ends the attempts of an agent that has just been marked as lost. */
void mt_dispatch_lose_agent(struct mt_dispatcher *dispatch, const struct mt_peer *peer);
int64_t mt_dispatch_step(struct mt_dispatcher *dispatch, int64_t now_us);

/* The running task lends its slots and cores from now on, or does so no more. */
void mt_dispatch_lend(struct mt_dispatcher *dispatch, uint32_t booking, bool is_lending);
/* Tells the agents of one running attempt to stop it. */
void mt_dispatch_stop(struct mt_dispatcher *dispatch, const struct mt_stop *stop);
struct mt_preemption_record mt_dispatch_preemptions(const struct mt_dispatcher *dispatch);

#endif
