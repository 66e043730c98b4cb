/* What each MPI job of a run has offered and used, over all sessions. A new session's journal drops
 * most attempts and agents, so it starts with a record of these totals for each job so far. */
#ifndef MT_JOURNAL_JOB_USES_H
#define MT_JOURNAL_JOB_USES_H

#include "journal/history.h"

struct mt_job_use {
    uint32_t number;
    uint32_t hosts, slots;
    uint32_t finished;        /* tasks that succeeded or failed in it */
    int64_t came_us, left_us; /* the second is now, for a job that is still there */
    int64_t came_wall_clock_us;
    double busy_us;        /* slot time */
    enum mt_departure end; /* MT_NOT_LEFT only while the run is live */
    const char *batch_id;  /* or NULL */
};

typedef MT_VEC(struct mt_job_use) mt_job_uses;

/* In the order in which the jobs came. The texts point into the history. */
mt_job_uses mt_job_uses_of(const struct mt_history *history);
/* Appends the records that carry them into the next session's journal. */
void mt_carry_job_uses(mt_buf *out, const struct mt_history *history);
double mt_job_utilization(const struct mt_job_use *use);

#endif
