/* What Slurm grants. */
#include "base/text.h"
#include "os/capture.h"
#include "os/loop.h"
#include "site/batch_system.h"
#include "site/origin.h"

#include <string.h>

#define ALMOST_A_YEAR_US (MT_SECOND_US * 86400 * 360)

static uint32_t host_count(void) {
    return (uint32_t)mt_env_number("SLURM_JOB_NUM_NODES");
}

static struct mt_batch_share share_of_rank(void) {
    struct mt_batch_share share = {
        .cpus = mt_batch_number(mt_origin_variable("SLURM_CPUS_ON_NODE")),
        .gpus = mt_batch_number(mt_origin_variable("SLURM_GPUS_ON_NODE")),
        .cpus_source = "SLURM_CPUS_ON_NODE",
        .memory_source = "SLURM_MEM_PER_NODE"};
    int64_t mib = mt_batch_number(mt_origin_variable(share.memory_source));
    if (mib == 0) {
        share.memory_source = "SLURM_MEM_PER_CPU";
        mib = (int64_t)mt_batch_number(mt_origin_variable(share.memory_source)) * share.cpus;
    }
    share.memory_bytes = MT_MIN(mib, INT32_MAX) * MT_MIB;
    return share;
}

/* For ranks that were started over ssh. SLURM_JOB_CPUS_PER_NODE reads "72(x2),36", and the least of
 * its counts is safe on every host. */
static struct mt_batch_share share_of_host(const char *job, const char *host,
                                           struct mt_batch_answer *answer) {
    (void)job;
    (void)host;
    (void)answer;
    struct mt_batch_share share = share_of_rank();
    uint32_t own_cpus = share.cpus;
    for (const char *at = getenv("SLURM_JOB_CPUS_PER_NODE"); at; at = strchr(at, ',')) {
        at += *at == ',';
        share.cpus = MT_MIN(share.cpus, mt_batch_number(at));
    }
    if (own_cpus > 0 && strcmp(share.memory_source, "SLURM_MEM_PER_CPU") == 0)
        share.memory_bytes = share.memory_bytes / own_cpus * share.cpus;
    share.cpus_source = "SLURM_JOB_CPUS_PER_NODE";
    return share;
}

/* Slurm's CPUs are threads, unless the site has given a node as many CPUs as it has cores. */
static bool counts_threads(const char *host, uint32_t cores, struct mt_batch_answer *answer) {
    if (!answer->was_asked)
        mt_capture((const char *[]){"sinfo", "-a", "-h", "-N", "-o", "%n %c", NULL},
                   MT_BATCH_QUERY_TIMEOUT_US, &answer->text);
    answer->was_asked = true;
    for (const char *line = mt_buf_text(&answer->text); line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (mt_batch_is_host(line, host))
            return mt_batch_number(line + strcspn(line, " ")) > cores;
    }
    return true;
}

/* A job without a limit ends, for Slurm, in a year. */
static struct mt_batch_end end_at(int64_t epoch_s, const char *source) {
    int64_t left_us = epoch_s > 0 && epoch_s < INT64_MAX / MT_SECOND_US
                          ? MT_MAX(epoch_s * MT_SECOND_US - mt_wall_clock_us(), 0)
                          : MT_NEVER;
    return (struct mt_batch_end){left_us > ALMOST_A_YEAR_US ? MT_NEVER : left_us, 0, source};
}

/* One element of a job array has the id of the whole array, for which squeue lists them all. */
static struct mt_batch_end ask_end(const char *job) {
    struct mt_batch_end end = {0};
    mt_buf answer = {0};
    bool has_answered = mt_capture((const char *[]){"env", "SLURM_TIME_FORMAT=%s", "squeue", "-h",
                                                    "-j", job, "-o", "%e %A", NULL},
                                   MT_BATCH_QUERY_TIMEOUT_US, &answer);
    char *rest = mt_buf_text(&answer);
    for (char *line; has_answered && (line = mt_text_next_line(&rest));) {
        char *time = strsep(&line, " "), *unread;
        int64_t epoch_s = strtoll(time, &unread, 10);
        if (*time && (!line || strcmp(line, job) == 0))
            end = end_at(*unread ? 0 : epoch_s, "squeue");
    }
    MT_RELEASE(answer);
    return end;
}

/* Slurm sets this only since 23.02. */
static struct mt_batch_end stated_end(void) {
    const char *stated = getenv("SLURM_JOB_END_TIME");
    return stated ? end_at(strtoll(stated, NULL, 10), "SLURM_JOB_END_TIME")
                  : (struct mt_batch_end){0};
}

const struct mt_batch_system mt_slurm = {.job_variable = "SLURM_JOB_ID",
                                         .version_command = {"squeue", "--version"},
                                         .lists_gpus = true,
                                         .host_count = host_count,
                                         .share_of_rank = share_of_rank,
                                         .share_of_host = share_of_host,
                                         .counts_threads = counts_threads,
                                         .ask_end = ask_end,
                                         .stated_end = stated_end};
