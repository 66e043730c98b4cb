/* The run directory: its files, and the lock that keeps a second run out.
 *
 *   journal    lock    launch.lock    forwards.lock    ledger (see ledger.h)
 *   dead/SESSION-RANK.dead        batch/ (see chain.h)        address (see api/address.h)
 * environments/NAME output/SESSION-RANK.out       tasks/SESSION-TASK-ATTEMPT[.nodes]     requests/
 * (see api/)
 *   join/ (see invitations.h)
 *
 * Paths are returned for free(). */
#ifndef MT_RUNDIR_RUN_DIR_H
#define MT_RUNDIR_RUN_DIR_H

#include "base/error.h"
#include "base/units.h"
#include "journal/writer.h"

char *mt_run_dir_default(const char *job_file);
char *mt_run_dir_journal(const char *run_dir);
char *mt_run_dir_lock_file(const char *run_dir);
char *mt_run_dir_output(const char *run_dir, uint32_t session, uint32_t rank);
char *mt_run_dir_task(const char *run_dir, uint32_t session, uint32_t task, uint32_t attempt);

/* These make the directory and its files with the right modes: see access.c. They leave
 * the cause of a failure in errno. Paths come from the functions above. */
bool mt_run_dir_make(const char *run_dir);
int mt_run_dir_create_file(const char *run_dir, const char *path, int flags);
int mt_run_dir_create_output(const char *path);
bool mt_run_dir_make_task_folder(const char *run_dir, const char *path);

/* Makes the directory if need be, and returns a descriptor that holds its lock, or -1. It may
 * watch a silent holder on another host for up to two minutes. */
int mt_run_dir_lock(const char *run_dir, struct mt_error *error);
/* Call this about once a second. Where file locks do not work, it shows that the run is alive. */
void mt_run_dir_renew_lock(int lock);
/* Until it is stopped, a thread renews the lock as that of a run that is starting. */
struct mt_lock_renewer *mt_lock_renewer_start(int lock);
void mt_lock_renewer_stop(struct mt_lock_renewer *renewer); /* accepts NULL */
void mt_run_dir_unlock(int *lock);
/* The lock's holder must not call the next two: closing the file would drop its POSIX lock. */
bool mt_run_dir_is_live(const char *run_dir);
/* Whether the run is live but still loading, so that any journal is from an earlier start. */
bool mt_run_dir_is_starting(const char *run_dir);

/* Returns a number that changes with every renewal. The lock's holder must not call it either. */
int64_t mt_run_dir_last_renewal(const char *run_dir);

/* The lock as a job that joins sees it: see comm/search.h. */
struct mt_lock_view {
    bool is_live, is_starting;
    bool is_out_of_reach; /* only renewals show whether its holder lives */
    int64_t renewed_us;
    uint64_t holder; /* differs among processes; 0 if there is none */
    char host[65];
};

/* A holder that has found the lock to be its own at a renewal may act on that for this long. */
#define MT_LOCK_HOLD_US (3 * MT_SECOND_US)

struct mt_lock_view mt_run_dir_view_lock(const char *run_dir);
/* Takes the lock even from a holder that lives, unless it has changed since it was `seen`. Returns
 * -1 without an error if another was quicker. It may block for some seconds. */
int mt_run_dir_take_lock(const char *run_dir, const struct mt_lock_view *seen,
                         struct mt_error *error);
/* Whether a job that has joined the run lives. Such a job must not ask. */
bool mt_run_dir_has_members(const char *run_dir);
bool mt_run_dir_holds_lock(const char *run_dir, int lock);

/* Takes a lock of that name, and keeps renewing it. Returns NULL on failure. */
struct mt_lock_renewer *mt_run_dir_mark(const char *run_dir, const char *name);
/* `launch` holds this second lock while it would restart the run. Returns NULL on failure. */
struct mt_lock_renewer *mt_run_dir_mark_launched(const char *run_dir);
void mt_run_dir_unmark_launched(struct mt_lock_renewer **mark);
/* The process that holds the mark must not call this. */
bool mt_run_dir_is_launched(const char *run_dir);

/* A death notice says that a rank is dead and that its tasks have been ended. */
void mt_run_dir_leave_death_notice(const char *run_dir, uint32_t session, uint32_t rank);
/* Appends the session's dead ranks, and removes all death notices. */
void mt_run_dir_take_death_notices(const char *run_dir, uint32_t session, mt_ids *ranks);

/* Removes what mtsched wrote there, except the locks, and nothing else. */
bool mt_run_dir_clear(const char *run_dir, struct mt_error *error);

/* A missing journal is an error unless `may_be_absent`; then the history is empty. */
struct mt_history *mt_history_open(const char *run_dir, bool may_be_absent, struct mt_error *error);

/* A new journal is written beside the old one. */
struct mt_new_journal mt_new_journal_begin(const char *run_dir);
/* Returns the descriptor, to go on appending, or -1. */
int mt_new_journal_commit(struct mt_new_journal *journal, const char *run_dir,
                          struct mt_error *error);

#endif
