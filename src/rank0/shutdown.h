/* Ends a run before its work is done, and takes single agents out of it.
 *
 * There are two stages. A run that drains starts nothing new, and tells the tasks that can to
 * checkpoint. A run that is interrupted stops all its tasks, and waits a bounded time for their
 * results.
 *
 * If other jobs are there when this one's time is up or it is signalled, only its own agents go
 * through those stages. The run is then handed over. */
#ifndef MT_RANK0_SHUTDOWN_H
#define MT_RANK0_SHUTDOWN_H

#include "rank0/allocation.h"
#include "rank0/dispatch.h"
#include "rank0/hub.h"

/* What the run has been asked to do. These are bits. */
enum mt_stop_wish {
    MT_WISH_DRAIN = 1,
    MT_WISH_TERMINATE = 2,
    MT_WISH_CANCEL = 4,
    MT_WISH_GIVE_UP = 8 /* a shared file holds output that no task may read */
};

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

/* The job gets no more work, and those of its tasks that can are told to checkpoint. */
void mt_shutdown_drain_job(const struct mt_shutdown *shutdown, struct mt_job *job);
/* Whether nothing runs there, and no result waits for it. */
bool mt_shutdown_job_is_at_rest(const struct mt_shutdown *shutdown, const struct mt_job *job);
/* This job leaves the run to the others. */
void mt_shutdown_leave(struct mt_shutdown *shutdown, enum mt_departure cause);
/* Why this job ends before its run's work is done, or MT_NOT_LEFT. */
enum mt_departure mt_shutdown_cause(const struct mt_shutdown *shutdown);

/* Call this only while tasks are being scheduled. Returns when the next deadline is. */
int64_t mt_shutdown_step(struct mt_shutdown *shutdown, int64_t now_us);
/* Whether nothing should start just now, since the run may be about to stop. */
bool mt_shutdown_is_in_doubt(const struct mt_shutdown *shutdown, int64_t now_us);
bool mt_shutdown_has_interrupted(const struct mt_shutdown *shutdown);
/* Returns why this job is to end now, or MT_STOP_NONE. `of_core` is the core's verdict. */
enum mt_stop_reason mt_shutdown_verdict(const struct mt_shutdown *shutdown,
                                        enum mt_stop_reason of_core, int64_t now_us);

/* Records why the run stops. Returns the recorder's mark for that. */
uint64_t mt_shutdown_record(const struct mt_shutdown *shutdown, enum mt_stop_reason reason);

#endif
