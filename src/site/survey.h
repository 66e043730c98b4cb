/* A survey is what a rank finds out about its host, encoded for rank 0, which works out the host's
 * capacity from them. Every rank sends one, because Slurm can give each its own cores and GPUs. One
 * rank of each host appends a survey of the machine. */
#ifndef MT_SITE_SURVEY_H
#define MT_SITE_SURVEY_H

#include "base/error.h"
#include "site/batch.h"
#include "site/gpus.h"
#include "site/origin.h"

/* Texts and readers point into the survey. */
struct mt_rank_survey {
    struct mt_affinity affinity;
    struct mt_gpu_lists gpu_lists;
    struct mt_batch_share share;
};

struct mt_machine_survey {
    bool is_real;        /* false if hwloc simulates a machine; masks then mean nothing */
    uint32_t all_cores;  /* including those outside the cgroup */
    uint32_t quota_cpus; /* the cgroup's, or 0 */
    int64_t memory_bytes;
    int64_t cgroup_memory_bytes; /* or 0 */
    struct mt_reader cores;      /* (NUMA node, its processors as bytes of integers)... */
    struct mt_reader gpus;       /* (kind, NUMA node + 1 or 0)..., in the order of their bus ids */
};

/* A rank that was started over ssh knows of its batch job only from rank 0. */
void mt_survey_rank(mt_buf *out, bool has_rank0_batch_job);
bool mt_survey_machine(mt_buf *out, const char *host, struct mt_error *error);
/* Returns the version of the hwloc that is loaded, as 0xMMmm00. */
unsigned mt_survey_hwloc_version(void);

struct mt_rank_survey mt_get_rank_survey(struct mt_reader *in);
void mt_put_machine_survey(mt_buf *out, const struct mt_machine_survey *machine);
struct mt_machine_survey mt_get_machine_survey(struct mt_reader *in);

#endif
