/* Serves the clients that wait for tasks: it sends them output and results, and tells them when all
 * have ended. A task that nobody waits for costs it nothing.
 *
 * A wait is kept by its names, so it follows a definition that is replaced. When a client goes, its
 * attached tasks are cancelled. */
#ifndef MT_RANK0_WAITS_H
#define MT_RANK0_WAITS_H

#include "rank0/lenders.h"

struct mt_waits;

struct mt_waits *mt_waits_create(const struct mt_run_context *run, struct mt_clients *clients,
                                 struct mt_dispatcher *dispatch, struct mt_attempt_log *log);
void mt_waits_destroy(struct mt_waits *waits);

/* Waits for the tasks of those names, or refuses the request. */
void mt_waits_add(struct mt_waits *waits, struct mt_client *client, uint32_t request,
                  unsigned flags, struct mt_words names);
void mt_waits_note_submitted(struct mt_waits *waits, uint32_t task, uint32_t attempt,
                             struct mt_words ids);
/* An agent's MT_MSG_OUTPUT. */
void mt_waits_take_output(struct mt_waits *waits, mt_address from, struct mt_reader body);

/* Reports the tasks that have ended. It comes before the core's round, so that a task that has
 * waited gets its slots back first, and again after it. `is_complete` says that the run is not
 * about to add tasks by itself. Returns whether any wait has ended. */
bool mt_waits_step(struct mt_waits *waits, bool is_complete);

/* Comes after those, if the core is deadlocked and the run expects no more tasks or agents. It ends
 * one task's wait with an error, or stops the run, and returns whether it has done either. */
bool mt_waits_break_deadlock(struct mt_waits *waits);

/* The run has stopped, so from now on a client that goes changes no task. */
void mt_waits_close(struct mt_waits *waits);

#endif
