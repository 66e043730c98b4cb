/* What the batch system, if there is one, has granted to this job. */
#ifndef MT_SITE_BATCH_H
#define MT_SITE_BATCH_H

#include "base/mem.h"

/* The Slurm, PBS or LSF job id, or NULL. */
const char *mt_batch_job_id(void);
/* The batch system's grant on this host, and the allocation's hosts; 0 where it does not say. */
uint32_t mt_batch_cpus(const char *host);
int64_t mt_batch_memory_bytes(const char *host);
uint32_t mt_batch_host_count(void);
/* The time left, or MT_NEVER outside a batch job and where it cannot be found. May run squeue or
 * qstat, and blocks for a few seconds at worst. */
int64_t mt_batch_left_us(void);

/* A positive integer variable, or 0. */
int64_t mt_env_number(const char *name);

#endif
