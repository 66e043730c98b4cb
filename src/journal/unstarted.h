/* Says why tasks cannot start: they fit on no host, or not in the time that is left. */
#ifndef MT_JOURNAL_UNSTARTED_H
#define MT_JOURNAL_UNSTARTED_H

#include "journal/records.h"
#include "sched/sched.h"

/* Returns, for each of the workload's shapes, why it can never fit the pool, or NULL if it can. If
 * a definition's shape fits, so do the first requests of all its tasks. */
mt_strings mt_find_misfits(const struct mt_workload *workload, const struct mt_pool *pool);

struct mt_misfit {
    char *id; /* the task's if the array's elements differ, and otherwise the definition's */
    char *why;
};

/* Finds a task whose first request can never fit. Both texts are NULL if there is none. With a
 * core, only tasks that wait count. */
struct mt_misfit mt_first_misfit(const struct mt_workload *workload, const struct mt_pool *pool,
                                 const struct mt_sched *sched, const struct mt_def *def);
void mt_misfit_release(struct mt_misfit *misfit);

/* Records why tasks that are left waiting could not start. Returns the first few, as lines. */
mt_strings mt_put_waiting_reasons(mt_buf *out, const struct mt_workload *workload,
                                  const struct mt_pool *pool, const struct mt_sched *sched);

#endif
