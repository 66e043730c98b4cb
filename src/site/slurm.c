#include "os/capture.h"
#include "os/loop.h"
#include "site/batch_system.h"

static uint32_t cpus(const char *host) {
    (void)host;
    return (uint32_t)mt_env_number("SLURM_CPUS_ON_NODE");
}

static int64_t memory_bytes(const char *host) {
    int64_t mib = mt_env_number("SLURM_MEM_PER_NODE");
    if (mib == 0)
        mib = mt_env_number("SLURM_MEM_PER_CPU") * cpus(host);
    return MT_MIN(mib, INT32_MAX) * MT_MIB;
}

static uint32_t host_count(void) {
    return (uint32_t)mt_env_number("SLURM_JOB_NUM_NODES");
}

static int64_t left_until(int64_t epoch_s) {
    return epoch_s > 0 && epoch_s < INT64_MAX / MT_SECOND_US
               ? MT_MAX(epoch_s * MT_SECOND_US - mt_wall_clock_us(), 0)
               : MT_NEVER;
}

/* Slurm sets the variable only since 23.02. A job without a limit ends, for Slurm, in a year. */
static int64_t slurm_left_us(const char *job) {
    const char *stated = getenv("SLURM_JOB_END_TIME");
    mt_buf answer = {0};
    if (!stated)
        mt_capture((const char *[]){"env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-j", job, "-o",
                                    "%e", NULL},
                   MT_BATCH_QUERY_TIMEOUT_US, &answer);
    char *rest;
    int64_t epoch_s = strtoll(stated ? stated : mt_buf_text(&answer), &rest, 10);
    int64_t left_us = *rest == '\0' || *rest == '\n' ? left_until(epoch_s) : MT_NEVER;
    MT_RELEASE(answer);
    return left_us > MT_SECOND_US * 86400 * 360 ? MT_NEVER : left_us;
}

const struct mt_batch_system mt_slurm = {"SLURM_JOB_ID", cpus, memory_bytes, host_count,
                                         slurm_left_us};
