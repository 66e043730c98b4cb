/* Attempts that have ended and given up their slots, but whose outcome waits for their output. It
 * must first be on disk, which the agent says, then its `outputs` must be there, and then its
 * output must be in the files that tasks share. If any of that fails, a success becomes a failure.
 * Only then is the attempt recorded, and only then do the tasks that depend on it start. Output for
 * a file that a running task writes by itself may be owed. */
#ifndef MT_RANK0_SETTLING_H
#define MT_RANK0_SETTLING_H

#include "rank0/deliveries.h"
#include "rank0/outputs.h"

/* The record is valid during the call, and may be changed. */
typedef void mt_settled_fn(void *context, struct mt_unsettled attempt,
                           struct mt_attempt_record *record);

struct mt_settling;

struct mt_settling *mt_settling_create(const struct mt_run_context *run, mt_settled_fn *on_settled,
                                       void *context);
void mt_settling_destroy(struct mt_settling *settling);
struct mt_deliveries *mt_settling_deliveries(const struct mt_settling *settling);

/* `saver` is the id of the agent that will say when the output is on disk, or MT_NONE if it is
 * already. `has_retry` says whether the task runs again if this attempt has failed. */
void mt_settling_add(struct mt_settling *settling, struct mt_unsettled attempt,
                     struct mt_attempt_record *record, uint32_t saver, bool has_retry);
/* `failure` is NULL if it went well. */
void mt_settling_saved(struct mt_settling *settling, struct mt_ticket ticket, const char *failure);
/* The attempts that waited for this agent run again. */
void mt_settling_lose_agent(struct mt_settling *settling, uint32_t id);
/* Whether an attempt of one of these agents waits. */
bool mt_settling_concerns(const struct mt_settling *settling, uint32_t first_id, uint32_t count);
bool mt_settling_has_failures(const struct mt_settling *settling);

/* Returns when it next needs a turn. */
int64_t mt_settling_step(struct mt_settling *settling, int64_t now_us);
/* Starts no more work. True once no thread is at work. */
bool mt_settling_close(struct mt_settling *settling);

#endif
