/* A session is one start of mtsched on a run directory. Its driver makes these calls in order:
 *
 *   mt_session_open           finds what of the history still counts, and changes nothing on disk
 *   mt_session_begin          gives that to the core, and writes it to a new journal
 *   mt_session_drop_history   frees what only the start needed
 *
 * A handover makes the same calls, and keeps the session's number, agents and output files.
 *
 * After that it records attempts with journal/events.h, and changes its tasks with revisions.h. */
#ifndef MT_RESUME_SESSION_H
#define MT_RESUME_SESSION_H

#include "resume/carry.h"
#include "resume/receipts.h"

struct mt_session_request {
    const char *source; /* the job file's absolute path */
    struct mt_review_wishes wishes;
    /* These must outlive the session. Without folders, files play no part. */
    const char *start_dir, *run_dir;
    struct mt_words env;
    bool is_simulated, is_replay;
    bool has_shared_files; /* the run directory has a ledger */
    int64_t wall_clock_us;
};

struct mt_session {
    uint32_t number;
    uint32_t generation; /* of the tasks that it decides to run anew */
    int64_t began_us;
    int64_t opened_us;     /* later than `began_us` after a handover */
    struct mt_map unended; /* see mt_carried */
    struct mt_identities *identities;
    struct mt_revisions *revisions;
    struct mt_map tokens; /* of the submissions that no known task has sent */
    struct mt_receipts receipts;
    mt_strings messages; /* for the user: what was kept, has changed or was damaged */
    struct mt_watch watch;
    struct mt_drifts stale;
    struct mt_inspection_setting file_setting;
    struct mt_carried carried;      /* from mt_session_begin until the history is dropped */
    struct mt_session_start *start; /* NULL once the history is dropped */
};

/* Adds the history's submitted tasks to the unresolved workload, numbers its tasks and resolves it.
 * The workload must outlive the session; the history and the request's texts must last until the
 * history is dropped. Returns NULL if the workload or the request makes no sense. */
struct mt_session *mt_session_open(struct mt_workload *workload, const struct mt_history *history,
                                   const struct mt_session_request *request,
                                   struct mt_error *error);
/* Call this before the core has admitted any task. */
void mt_session_begin(struct mt_session *session, struct mt_sched *sched,
                      struct mt_new_journal *journal);
/* Until the history is dropped: why the task's attempts no longer count. */
enum mt_change mt_session_change(const struct mt_session *session, uint32_t task);
void mt_session_drop_history(struct mt_session *session); /* these two accept NULL */
void mt_session_destroy(struct mt_session *session);

/* When the session ends: finds anew which results are stale, and appends records of that. It
 * blocks.
 */
void mt_session_inspect_again(struct mt_session *session, const struct mt_sched *sched,
                              mt_buf *journal);
/* Returns a file that tasks were read from and that differs by now, or NULL. It blocks too. */
const char *mt_session_changed_list(const struct mt_session *session);

/* Whether the run has taken this submission before. `attempt` is that of the task that sent it, or
 * 0. */
bool mt_session_has_submission(const struct mt_session *session, struct mt_reader tasks,
                               uint64_t token, uint64_t attempt);

#endif
