/* Declares the interface that slurm.c, pbs.c and lsf.c each implement for batch.c. */
#ifndef MT_SITE_BATCH_SYSTEM_H
#define MT_SITE_BATCH_SYSTEM_H

#include "base/units.h"
#include "site/batch.h"

#define MT_BATCH_QUERY_TIMEOUT_US (10 * MT_SECOND_US)

/* A function is NULL if the system does not tell. */
struct mt_batch_system {
    const char *job_variable;
    const char *version_command[3];
    bool lists_gpus;
    uint32_t (*host_count)(void);
    struct mt_batch_share (*share_of_rank)(void);
    struct mt_batch_share (*share_of_host)(const char *job, const char *host,
                                           struct mt_batch_answer *answer);
    bool (*counts_threads)(const char *host, uint32_t cores, struct mt_batch_answer *answer);
    bool (*find_hidden_gpus)(const char *job, const char *host, struct mt_batch_answer *answer,
                             mt_ids *gpus);
    struct mt_batch_end (*ask_end)(const char *job);
    struct mt_batch_end (*stated_end)(void);
};

extern const struct mt_batch_system mt_slurm, mt_pbs, mt_lsf;

/* A positive integer, or 0 for anything else and for NULL. */
uint32_t mt_batch_number(const char *text);
/* Compares names up to their domains. `name` also ends at a blank, a slash or a bracket. */
bool mt_batch_is_host(const char *name, const char *host);

#endif
