#include "rank0/allocation.h"

#include "base/units.h"
#include "comm/launcher.h"
#include "os/capture.h"
#include "os/loop.h"

#include <string.h>

#define QUERY_TIMEOUT_US (10 * MT_SECOND_US)
#define DEFAULT_DRAIN_US (60 * MT_SECOND_US)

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
                   QUERY_TIMEOUT_US, &answer);
    char *rest;
    int64_t epoch_s = strtoll(stated ? stated : mt_buf_text(&answer), &rest, 10);
    int64_t left_us = *rest == '\0' || *rest == '\n' ? left_until(epoch_s) : MT_NEVER;
    MT_RELEASE(answer);
    return left_us > MT_SECOND_US * 86400 * 360 ? MT_NEVER : left_us;
}

/* Finds "NAME = HH:MM:SS" in the output of qstat -f. */
static int64_t qstat_duration_us(const char *answer, const char *name) {
    const char *found = strstr(answer, name);
    if (!found)
        return 0;
    found += strlen(name);
    char *text = mt_strndup(found, strcspn(found, "\r\n"));
    struct mt_error unused;
    int64_t duration_us = 0;
    mt_parse_duration(text, &duration_us, &unused);
    free(text);
    return duration_us;
}

/* Torque's PBS_WALLTIME does not tell how much of it is used, so qstat is asked first. */
static int64_t pbs_left_us(const char *job) {
    mt_buf answer = {0};
    mt_capture((const char *[]){"qstat", "-f", job, NULL}, QUERY_TIMEOUT_US, &answer);
    int64_t limit_us = qstat_duration_us(mt_buf_text(&answer), "Resource_List.walltime = ");
    int64_t used_us = qstat_duration_us(mt_buf_text(&answer), "resources_used.walltime = ");
    MT_RELEASE(answer);
    if (limit_us == 0)
        limit_us = mt_env_number("PBS_WALLTIME") * MT_SECOND_US;
    return limit_us > 0 ? MT_MAX(limit_us - used_us, 0) : MT_NEVER;
}

int64_t mt_allocation_left_us(void) {
    if (getenv("SLURM_JOB_ID"))
        return slurm_left_us(getenv("SLURM_JOB_ID"));
    return getenv("PBS_JOBID") ? pbs_left_us(getenv("PBS_JOBID")) : MT_NEVER;
}

struct mt_deadlines mt_deadlines_for(int64_t start_us, int64_t end_us, int64_t drain_us,
                                     int64_t kill_grace_us) {
    if (end_us == MT_NEVER)
        return (struct mt_deadlines){MT_NEVER, MT_NEVER, MT_NEVER};
    int64_t walltime_us = end_us - start_us;
    if (drain_us < 0)
        drain_us = MT_MIN(DEFAULT_DRAIN_US, walltime_us / 10);
    /* A grace period must not swallow a short allocation. */
    if (kill_grace_us > walltime_us / 3)
        kill_grace_us = MT_MIN(kill_grace_us, MT_MAX(drain_us, walltime_us / 20));
    return (struct mt_deadlines){end_us - MT_MAX(drain_us, kill_grace_us), end_us - kill_grace_us,
                                 end_us};
}
