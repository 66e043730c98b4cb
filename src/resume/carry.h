/* Carries what still counts of the history into the core and the new journal.
 *
 * A task whose attempts count keeps its last one, and the earlier ones that printed something. What
 * its other attempts used is kept as a sum. A success that does not count is retired, unless
 * --rerun names its task. */
#ifndef MT_RESUME_CARRY_H
#define MT_RESUME_CARRY_H

#include "resume/drifts.h"
#include "resume/review.h"
#include "rundir/run_dir.h"
#include "sched/sched.h"

/* What a live run needs to know of the results that it takes over. */
struct mt_carried {
    uint32_t succeeded;
    uint32_t restored_sharers; /* tasks whose shared file was deleted */
    uint32_t removed_sharers;  /* tasks that have left, and had output in shared files */
    struct mt_drifts stale, outdated;
    mt_ids kept_failures;     /* see mt_review_keeps_failure */
    mt_ids failed_by_crashes; /* tasks that the last crash brought to their crash_limit */
    /* The fingerprints of the results whose output stays in its files. In a run without shared
     * files, it has only those of tasks that name files. */
    struct mt_map kept;
    struct mt_map unended; /* in a handover, by task: its last attempt, if that may still run */
    mt_buf parts;          /* records of the attempts that checkpointing tasks will continue */
    /* Records of attempts that failed only for their background processes, and count as successes
     * now that the task has "background": "kill". The caller adds them to the journal once their
     * output is in the shared files. */
    mt_buf accepted;
    mt_buf owing; /* records of attempts that count, but whose output has yet to be appended */
};

struct mt_carried mt_carry(struct mt_review *review, struct mt_sched *sched, struct mt_watch *watch,
                           struct mt_new_journal *journal);
void mt_carried_release(struct mt_carried *carried);

#endif
