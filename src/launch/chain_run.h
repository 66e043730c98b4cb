/* What a run's journal means for its chain of batch jobs. */
#ifndef MT_LAUNCH_CHAIN_RUN_H
#define MT_LAUNCH_CHAIN_RUN_H

#include "model/state.h"
#include "rundir/chain.h"

/* All is 0 for a run without a journal. */
struct mt_chain_run {
    int64_t session_began; /* by the wall clock */
    uint32_t session;
    /* When a task last ended for good or was told to checkpoint. It changes with every progress. */
    int64_t progress;
    enum mt_stop_reason stop;
    uint32_t unfinished, failed;
    bool is_live, has_attempts, has_lost_agents; /* the last two: in the last session */
    char obstacle[512];                          /* why a task was left waiting, or empty */
};

struct mt_chain_run mt_chain_run_read(const char *run_dir);
/* Whether no job of the chain has got as far as to begin a session. */
bool mt_chain_awaits_first_start(const struct mt_chain *chain, int64_t session_began);
/* Whether the chain has work left that the journal does not show: its first start is yet to come,
 * or its last job said so. Either is over once the run has been started in another way. */
bool mt_chain_owes_start(const struct mt_chain *chain, int64_t session_began);
/* Why the run needs no further job, if it does not. `led_throughout` says that the last session
 * began when the caller's job did, and so had all of a job's time and hosts. */
enum mt_chain_stop mt_chain_verdict(const struct mt_chain *chain, const struct mt_chain_run *run,
                                    bool led_throughout);

#endif
