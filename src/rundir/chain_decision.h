/* Decides the next step of a chain of batch jobs, and why. It does no I/O.
 *
 * A job holds one of --max-jobs places while it runs, or is queued and free to start. A follower is
 * a job that waits for the end of a running one, and then takes its place. There is always a job
 * queued while another runs, since the running one may be killed at any moment. */
#ifndef MT_RUNDIR_CHAIN_DECISION_H
#define MT_RUNDIR_CHAIN_DECISION_H

#include "rundir/chain.h"

enum { MT_MOST_FRUITLESS_JOBS = 3 }; /* in a row */
#define MT_SURPLUS_PATIENCE_US (30 * MT_SECOND_US)

/* What the chain's events do not tell. */
struct mt_chain_facts {
    int64_t now_us;
    uint32_t wanted;            /* the jobs that the tasks can use; 0 if no run is there to say */
    int64_t wanted_since_us;    /* when that last changed */
    enum mt_chain_stop verdict; /* why the run needs no further job, if it does not */
    bool was_just_refused;      /* a submission of the process that asks */
};

enum mt_chain_action { MT_CHAIN_WAIT, MT_CHAIN_SUBMIT, MT_CHAIN_WITHDRAW, MT_CHAIN_STOP };

enum mt_chain_why {
    MT_WHY_STOPPED, /* see `stop` */
    /* To submit. */
    MT_WHY_NO_JOB,
    MT_WHY_MORE_WORK,
    MT_WHY_NO_FOLLOWER,
    /* To withdraw. */
    MT_WHY_OUTDATED,
    MT_WHY_SURPLUS,
    /* To wait. */
    MT_WHY_SUBMITTING,
    MT_WHY_NEXT_IS_QUEUED,
    MT_WHY_MAX_JOBS,
    MT_WHY_NO_MORE_WORK,
    MT_WHY_MAX_TOTAL,
    MT_WHY_FRUITLESS, /* the last jobs brought no progress */
    MT_WHY_REFUSED,
};

struct mt_chain_decision {
    enum mt_chain_action action;
    enum mt_chain_why why;
    enum mt_chain_stop stop;
    uint32_t job;     /* to withdraw, to follow, or which the reason is about; or 0 */
    int64_t delay_us; /* before the new job may start, or before the next try; or 0 */
};

struct mt_chain_decision mt_chain_decide(const struct mt_chain *chain,
                                         const struct mt_chain_facts *facts);
/* The jobs that count towards --max-total. */
uint32_t mt_chain_total(const struct mt_chain *chain);

#endif
