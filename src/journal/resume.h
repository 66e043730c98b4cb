/* Starts a session: decides what of the history still holds, gives that to the core, and writes it
 * to a new journal. Of a task's attempts, the last one is carried over, and those that printed
 * something. */
#ifndef MT_JOURNAL_RESUME_H
#define MT_JOURNAL_RESUME_H

#include "journal/plan.h"
#include "sched/sched.h"

/* What a live run needs to know of the results that it takes over. */
struct mt_carried {
    bool wants_kept;    /* the caller's choice; without it, only tasks with output files are kept */
    struct mt_map kept; /* the fingerprints of the tasks that will not run again */
    mt_buf parts;       /* records of the attempts that checkpointing tasks will continue */
    /* Records of attempts that count as successes now that their tasks have "background": "kill".
     * They are for the caller to add to the journal, once their output is in its shared files. */
    mt_buf accepted;
};

void mt_carried_release(struct mt_carried *carried);

struct mt_resume_request {
    const char *source; /* the job file's absolute path */
    const mt_strings *rerun;
    /* After a crash, under `launch`: failed tasks stay failed, and those that were running are
     * charged with the crash. */
    bool is_restart;
    bool is_simulated, is_replay;
    int64_t wall_clock_us;
    struct mt_carried *carried; /* or NULL */
};

struct mt_session {
    uint32_t number;
    int64_t began_us;
    mt_strings messages; /* for the user: what was kept, what changed, what was damaged */
};

/* Checks what mt_resume could otherwise fail on. The plan's workload is linked. */
bool mt_resume_check(const struct mt_plan *plan, const struct mt_resume_request *request,
                     struct mt_error *error);
struct mt_session mt_resume(const struct mt_plan *plan, const struct mt_history *history,
                            const struct mt_resume_request *request, struct mt_sched *sched,
                            struct mt_new_journal *journal);

#endif
