/* Ends a run before its work is done, and takes single agents out of it.
 *
 * There are two stages. A run that drains starts nothing new, and tells the tasks that can to
 * checkpoint. A run that is interrupted stops all its tasks, and waits a bounded time for their
 * results. An agent with a deadline of its own goes through the same two stages by itself. */
#ifndef MT_RANK0_SHUTDOWN_H
#define MT_RANK0_SHUTDOWN_H

#include "rank0/allocation.h"
#include "rank0/dispatch.h"

/* What the run has been asked to do. These are bits. */
enum mt_stop_wish { MT_WISH_DRAIN = 1, MT_WISH_TERMINATE = 2, MT_WISH_CANCEL = 4 };

struct mt_shutdown;

struct mt_shutdown *mt_shutdown_create(const struct mt_run_context *run, struct mt_roster *roster,
                                       struct mt_dispatcher *dispatch, struct mt_attempt_log *log,
                                       struct mt_console *console);
void mt_shutdown_destroy(struct mt_shutdown *shutdown);
struct mt_allocation *mt_shutdown_allocation(const struct mt_shutdown *shutdown);

/* A wish takes effect at the next step. */
void mt_shutdown_wish(struct mt_shutdown *shutdown, enum mt_stop_wish wish);
bool mt_shutdown_is_wished(const struct mt_shutdown *shutdown, enum mt_stop_wish wish);
/* An agent takes no more work. `cause` is NULL if it was told to terminate. */
void mt_shutdown_agent_leaves(struct mt_shutdown *shutdown, const struct mt_peer *peer,
                              const char *cause);
bool mt_shutdown_any_agent_was_signalled(const struct mt_shutdown *shutdown);

/* Call this only while tasks are being scheduled. Returns when the next deadline is. */
int64_t mt_shutdown_step(struct mt_shutdown *shutdown, int64_t now_us);
/* Whether nothing should start just now, since the run may be about to stop. */
bool mt_shutdown_is_in_doubt(const struct mt_shutdown *shutdown, int64_t now_us);
bool mt_shutdown_has_interrupted(const struct mt_shutdown *shutdown);
/* Returns why the run was interrupted once the wait for results is over, else MT_STOP_NONE. */
enum mt_stop_reason mt_shutdown_verdict(const struct mt_shutdown *shutdown, int64_t now_us);

/* Records why the run stops. Returns the recorder's mark for that. */
uint64_t mt_shutdown_record(const struct mt_shutdown *shutdown, enum mt_stop_reason reason);

#endif
