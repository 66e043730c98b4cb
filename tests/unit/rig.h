/* One session of the core, driven as rank 0 drives it, with the journal kept in memory.
 * The invariants are checked after every event. */
#ifndef MT_TESTS_RIG_H
#define MT_TESTS_RIG_H

#include "journal/events.h"
#include "resume/session.h"
#include "support.h"

/* Zero means the default of `mtsched run`, on one slot. */
enum { RIG_CPU_US = 2000 }; /* of every attempt */

struct setup {
    const char *jobs, *cluster;
    const char *policy, *rerun;
    enum mt_slot_policy slot_policy;
    enum mt_dispatch dispatch;
    bool no_backfill, is_restart, has_shared_files, watches_hosts, isolates_early, weighs_restarts;
    uint32_t max_failures, deadline_s, bulk_from;
};

struct rig {
    mt_buf old_journal;
    struct mt_history *history;
    struct mt_workload *workload;
    struct mt_pool *pool;
    struct mt_sched *sched;
    struct mt_new_journal journal; /* all of it is pending */
    struct mt_session *session;
    int64_t now_us, wake_us;
    mt_buf starts; /* "a@0 b@1.5": ids and seconds */
    mt_buf ran;    /* "a b" */
    uint32_t actions[MT_ACTION_SKIPPED + 1];
    int64_t *started_us; /* by task; MT_NEVER if it has not */
    mt_buf text;
};

/* `journal` is what an earlier session left, or NULL. */
struct rig *rig_open(const struct setup *setup, const mt_buf *journal);
/* Ends the session as a kill would, and starts the next on its journal. */
struct rig *rig_resume(struct rig *rig, const struct setup *setup);
void rig_close(struct rig *rig);

void rig_check(const struct rig *rig);
/* Takes in the tasks that were added, from `first_task` on. */
void rig_admit(struct rig *rig, uint32_t first_task);
void rig_note_start(struct rig *rig, uint32_t booking);
/* Records a failure that was in doubt. */
void rig_note_failure(struct rig *rig, uint32_t task);
void rig_end(struct rig *rig, uint32_t booking, enum mt_outcome outcome);
/* Returns whether the run took the tasks. */
bool rig_submit(struct rig *rig, const char *jobs, struct mt_error *error);
uint32_t rig_booking_of(const struct rig *rig, const char *id);

/* A round, whose actions are carried out at once. */
void rig_round(struct rig *rig);
/* Runs to a verdict or a time. A task takes its duration, or its estimate, or one second, and
 * succeeds unless its id starts with "bad". */
enum mt_stop_reason rig_run_until(struct rig *rig, int64_t until_us);
enum mt_stop_reason rig_run(struct rig *rig);

/* Both last until the next call. States are one letter per task: w, r, + (succeeded), f, s, c. */
const char *rig_states(struct rig *rig);
const char *rig_messages(struct rig *rig);
/* Records that the session has ended in order. */
void rig_stop(struct rig *rig);

#endif
