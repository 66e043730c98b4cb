/* Finds out whether another job is suspended. It is then as silent as a dead one, but will go
 * on. */
#ifndef MT_SITE_SUSPENSION_H
#define MT_SITE_SUSPENSION_H

#include "base/mem.h"

/* The number by which others can ask about this job, or 0. Only Slurm's jobs have one. */
int64_t mt_suspendable_job(void);
/* It runs squeue, at most once in ten seconds for each thread. False if that cannot tell. */
bool mt_job_is_suspended(int64_t job);

#endif
