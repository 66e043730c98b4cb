/* Starts a session: decides what of the history still holds, gives that to the core, and writes it
 * to a new journal. Only each task's last attempt is carried over, so the journal stays in
 * proportion to the tasks however often a run is continued. */
#ifndef MT_JOURNAL_RESUME_H
#define MT_JOURNAL_RESUME_H

#include "journal/plan.h"
#include "sched/sched.h"

struct mt_resume_request {
    const char *source; /* the job file's absolute path */
    const mt_strings *rerun;
    /* After a crash, under `launch`: failed tasks stay failed, and those that were running are
     * charged with the crash. */
    bool is_restart;
    bool is_simulated, is_replay;
    int64_t wall_clock_us;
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
