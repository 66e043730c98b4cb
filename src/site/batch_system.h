/* What the file of each batch system provides to batch.c. */
#ifndef MT_SITE_BATCH_SYSTEM_H
#define MT_SITE_BATCH_SYSTEM_H

#include "base/units.h"
#include "site/batch.h"

#define MT_BATCH_QUERY_TIMEOUT_US (10 * MT_SECOND_US)

/* A function is NULL if the system does not tell. */
struct mt_batch_system {
    const char *job_variable;
    uint32_t (*cpus)(const char *host);
    int64_t (*memory_bytes)(const char *host);
    uint32_t (*host_count)(void);
    int64_t (*left_us)(const char *job);
};

extern const struct mt_batch_system mt_slurm, mt_pbs, mt_lsf;

#endif
