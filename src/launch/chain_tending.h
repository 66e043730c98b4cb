/* Keeps a chain's events and the batch system's queue in step, and carries out the decisions of
 * chain_decision.h. Its jobs do that while they run, and the user's commands when they are given.
 * Everything here blocks. */
#ifndef MT_LAUNCH_CHAIN_TENDING_H
#define MT_LAUNCH_CHAIN_TENDING_H

#include "rundir/chain_decision.h"

/* A job's script starts mtsched with this argument, the run directory and the job's token. */
#define MT_BATCH_JOB_ARGUMENT "--batch-job"

struct mt_tender {
    struct mt_chain chain;
    struct mt_chain_facts facts;
    uint32_t own_job; /* 0 outside the chain's jobs */
    bool only_looks;  /* events then change the chain in memory alone */
    bool may_submit;
    const char *obstacle;   /* why a task was left waiting, or NULL */
    mt_queue_entries queue; /* as it was last listed */
    bool knows_queue;       /* if not, `queue_error` says why */
    struct mt_error queue_error;
    bool has_failed; /* to write to the run directory; `error` says why */
    struct mt_error error;
};

/* Returns false if the run has no chain. Release it either way. */
bool mt_tender_open(struct mt_tender *tender, const char *run_dir);
void mt_tender_release(struct mt_tender *tender);

/* Returns false if another process was quicker, or with `has_failed`. */
bool mt_tender_record(struct mt_tender *tender, struct mt_chain_event event);
/* Lists the queue, and records the jobs that have appeared in it or left it. */
void mt_tender_observe(struct mt_tender *tender);
/* Acts until there is nothing to do but wait, and returns that last decision. It ends by
 * cancelling the jobs that are withdrawn. */
struct mt_chain_decision mt_tender_act(struct mt_tender *tender);
/* The job in the last listing, or NULL. */
const struct mt_queue_entry *mt_tender_entry(const struct mt_tender *tender,
                                             const struct mt_chain_job *job);
/* Cancels the running jobs too. Returns false if it cannot, with `queue_error`. */
bool mt_tender_cancel_running(struct mt_tender *tender);

#endif
