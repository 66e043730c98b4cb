/* Writes attempts to the journal: a record when one starts, and one when its outcome is settled. It
 * also tells the core of each end, so that the record has the task's new state. */
#ifndef MT_RANK0_ATTEMPT_LOG_H
#define MT_RANK0_ATTEMPT_LOG_H

#include "rank0/console.h"
#include "rank0/settling.h"
#include "rank0/sites.h"

struct mt_attempt_log;

struct mt_attempt_log *mt_attempt_log_create(const struct mt_run_context *run,
                                             const struct mt_roster *roster,
                                             struct mt_console *console);
void mt_attempt_log_destroy(struct mt_attempt_log *log);
/* Call this once. The listener sees each END record. */
typedef void mt_attempt_ended_fn(void *context, const struct mt_attempt_record *record);
void mt_attempt_log_listen(struct mt_attempt_log *log, mt_attempt_ended_fn *on_ended,
                           void *context);
struct mt_sites *mt_attempt_log_sites(struct mt_attempt_log *log);
struct mt_settling *mt_attempt_log_settling(const struct mt_attempt_log *log);

void mt_attempt_log_start(struct mt_attempt_log *log, uint32_t booking);
/* Ends the booking's attempt. `result->ended_us` is by the run's clock. `sites` says where each
 * member's output is, or is NULL if that is unknown. If `result->is_unsaved`, the attempt is
 * recorded only when its first member reports that the output is on disk. */
void mt_attempt_log_end(struct mt_attempt_log *log, const struct mt_result *result,
                        const struct mt_site *sites);
/* Records as final a failure that the core had held in doubt because the host might be faulty. */
void mt_attempt_log_confirm_failure(struct mt_attempt_log *log, uint32_t task);

/* The task waits for others, so its result may rest on theirs. If it waits for all that it has
 * submitted, it may read their shared files next, so its earlier attempts' tasks leave those now.
 */
void mt_attempt_log_note_wait(struct mt_attempt_log *log, uint32_t task, uint32_t attempt,
                              bool is_for_all);
/* Whether a task has succeeded while shared files hold output of tasks that it no longer submits.
 * Its dependents are ready, but must not start yet. */
bool mt_attempt_log_awaits_cut(struct mt_attempt_log *log);

/* Records the time now and then, so that attempts count for what they used if the run is killed.
 * Tells relays which ends are on disk. */
int64_t mt_attempt_log_step(struct mt_attempt_log *log, int64_t now_us);

/* How many tasks have succeeded or failed since this start. */
uint32_t mt_attempt_log_finished(const struct mt_attempt_log *log);
/* For an order: it rises when a task ends that others wait for, and when tasks are submitted. */
uint32_t mt_attempt_log_file_epoch(const struct mt_attempt_log *log);
/* Attempts that settle from now on are not recorded, and so run again. */
void mt_attempt_log_close(struct mt_attempt_log *log);

#endif
