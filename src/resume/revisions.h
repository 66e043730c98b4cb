/* Changes a live run's definitions: a task that runs again replaces what it submitted, and an array
 * gets its elements when another task has made their list.
 *
 * Both work in one way. The old definition is withdrawn (see model/withdrawal.h), with all that
 * waits for it. The new one is appended, and so are copies of those others. A success moves over to
 * the new task if that has the same stamps. Until it is known what becomes of a definition, the
 * core holds it back.
 *
 *   submit.c       compares a submission with what the run has
 *   submitters.c   which task submitted what, and what leaves when it succeeds
 *   recheck.c      whether the results that a submission keeps still match their inputs
 *   lists.c        lists that tasks make
 *   revise.c       withdrawing and appending
 *   inherit.c      what a new definition takes over from the old
 *   holds.c        holding back, letting go, and giving up */
#ifndef MT_RESUME_REVISIONS_H
#define MT_RESUME_REVISIONS_H

#include "journal/submissions.h"
#include "resume/session.h"

/* What the driver must follow. */
struct mt_revision_listener {
    void *context;
    /* These two come before any task of a new definition starts, and in this order. */
    void (*on_withdrawn)(void *context, uint32_t def);
    void (*on_moved)(void *context, uint32_t task); /* it has taken over a success */
    /* A withdrawn task has ended, and what it added to shared files counts no more. */
    void (*on_void)(void *context, uint32_t task);
    bool (*is_in_files)(void *context); /* any of that output, still */
    void (*on_failed)(void *context, uint32_t def, const char *reason); /* without an attempt */
};

/* The session makes these calls, in this order. */
struct mt_revisions *mt_revisions_create(struct mt_session *session, struct mt_workload *workload);
/* Appends the submitted tasks to the job file's unresolved workload. A task of that file replaces a
 * submitted one of the same id. */
bool mt_revisions_restore(struct mt_revisions *revisions, const mt_submissions *submissions,
                          struct mt_error *error);
/* Once the tasks are identified, takes out those whose submitter is not in the workload. They stay
 * in the journal, in case it comes back. Returns whether there were any. */
bool mt_revisions_find_submitters(struct mt_revisions *revisions);
/* Returns, by definition, the task that submitted it or MT_NONE; or NULL if no task has submitted.
 */
uint32_t *mt_revisions_list_submitters(const struct mt_revisions *revisions);
/* Once the core has the results that count. */
void mt_revisions_begin(struct mt_revisions *revisions, struct mt_sched *sched, bool reads_lists,
                        bool is_handover);
void mt_revisions_destroy(struct mt_revisions *revisions);

/* The driver calls this before all that follows. Records go to `journal`. */
void mt_revisions_attach(struct mt_revisions *revisions, mt_buf *journal,
                         struct mt_revision_listener listener);

/* One attempt of a task that may submit others. */
struct mt_submitting {
    uint32_t task; /* MT_NONE for a submission from outside */
    uint32_t attempt;
    uint32_t first_part; /* as in its record */
};

struct mt_submitted {
    uint32_t first_def, added; /* definitions */
    uint32_t replaced;         /* of those added */
    uint32_t unchanged;
};

/* Adds encoded tasks to the run. A submission that is refused changes nothing. */
bool mt_revisions_submit(struct mt_revisions *revisions, struct mt_reader tasks, uint64_t token,
                         struct mt_submitting sender, int64_t now_us, struct mt_submitted *outcome,
                         struct mt_error *error);
/* The same for tasks that live no longer than their client. A later session does not have them. */
bool mt_revisions_attach_tasks(struct mt_revisions *revisions, struct mt_reader tasks,
                               uint64_t token, int64_t now_us, struct mt_submitted *outcome,
                               struct mt_error *error);
/* Takes their definitions out of the run, unless others depend on them. */
void mt_revisions_detach_tasks(struct mt_revisions *revisions, const struct mt_span *spans,
                               size_t count, int64_t now_us);
typedef bool mt_def_test_fn(void *context, const struct mt_def *def);

/* Takes out of the run what the task had submitted before and has not submitted again, and returns
 * how many tasks that is. Just before a success is recorded, `leaves` is NULL and all of it goes.
 */
uint32_t mt_revisions_drop_unsubmitted(struct mt_revisions *revisions, struct mt_submitting attempt,
                                       mt_def_test_fn *leaves, void *context, int64_t now_us);

/* Returns the definitions that the attempt, or one that it continues, has submitted. */
mt_ids mt_revisions_submitted_by(struct mt_revisions *revisions, struct mt_submitting attempt);
/* The attempt goes on from an earlier leader, and must not be taken for a repeat of itself. */
void mt_revisions_note_adoption(struct mt_revisions *revisions, struct mt_submitting attempt);
/* Appends, as words, the job files that the attempt has submitted and the lists in them. */
void mt_revisions_add_submitted_files(struct mt_revisions *revisions, struct mt_submitting attempt,
                                      mt_buf *paths);

/* The task waited on an agent that is lost. It may have begun there, though its next attempt will
 * have the same number. */
void mt_revisions_note_lost_order(struct mt_revisions *revisions, uint32_t task);

/* Returns a definition whose list should be read now, or MT_NONE. */
uint32_t mt_revisions_next_list(struct mt_revisions *revisions);
/* `read` has the definition as its recipe gives it now. If it is NULL, `failure` says why. Returns
 * the array that has the elements from now on, or MT_NONE. */
uint32_t mt_revisions_take_list(struct mt_revisions *revisions, uint32_t def,
                                struct mt_workload *read, const char *failure, int64_t now_us);

/* Returns the results that are due for a look at their inputs, or NULL. */
struct mt_recheck *mt_revisions_next_recheck(struct mt_revisions *revisions);
/* It blocks, and may be called on any thread. */
void mt_recheck_run(struct mt_recheck *recheck);
/* Has the tasks whose inputs have changed run again, and returns how many they are. */
uint32_t mt_revisions_take_recheck(struct mt_revisions *revisions, const struct mt_recheck *recheck,
                                   int64_t now_us);
void mt_recheck_destroy(struct mt_recheck *recheck);

/* Follows what has happened in the core. Returns whether it changed anything there. */
bool mt_revisions_step(struct mt_revisions *revisions);
/* Whether a shared file may still hold output of withdrawn tasks, so that nobody should read it. */
bool mt_revisions_await_cut(const struct mt_revisions *revisions);
/* Why the result that the task has now was stale when the session began. */
struct mt_drift mt_revisions_drift_at_start(const struct mt_revisions *revisions, uint32_t task);
/* Appends why the definition is held back, if it is. */
void mt_revisions_explain(const struct mt_revisions *revisions, uint32_t def, mt_buf *out);

#endif
