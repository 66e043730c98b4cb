/* In a job of `mtsched batch`, tells the chain how many such jobs the tasks can use. */
#ifndef MT_RANK0_JOB_DEMAND_H
#define MT_RANK0_JOB_DEMAND_H

#include "rank0/context.h"

struct mt_job_demand;

/* Returns NULL for a run that is in no such job. The other functions accept that. */
struct mt_job_demand *mt_job_demand_create(const struct mt_run_context *run);
void mt_job_demand_destroy(struct mt_job_demand *demand);

/* Call this only while tasks are being scheduled. Returns when it next needs a turn. */
int64_t mt_job_demand_step(struct mt_job_demand *demand, int64_t now_us);
/* Whether a task that fits nowhere yet will fit once more of the chain's jobs have joined. */
bool mt_job_demand_awaits_jobs(const struct mt_job_demand *demand);
/* Returns whether nothing is being written any more. */
bool mt_job_demand_close(const struct mt_job_demand *demand);

#endif
