/* Finds what Slurm grants, from the job's variables and from squeue, sinfo and scontrol. */
#include "base/text.h"
#include "os/capture.h"
#include "os/loop.h"
#include "site/batch_system.h"
#include "site/origin.h"

#include <ctype.h>
#include <string.h>

enum { MOST_GPUS = 1024 };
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

/* Reads "3" or "3-7" and a comma after it, and steps past them. */
static bool next_range(const char **text, unsigned long *first, unsigned long *last) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *first = *last = strtoul(*text, &end, 10);
    if (*end == '-')
        *last = strtoul(end + 1, &end, 10);
    *text = end + (*end == ',');
    return true;
}

/* `list` reads "gpu[01-04,07],login", and ends at a blank. */
static bool list_has_host(const char *list, const char *host) {
    while (*list && !isspace((unsigned char)*list)) {
        size_t stem = strcspn(list, "[, \n");
        bool has_stem = strncmp(list, host, stem) == 0;
        if (has_stem && list[stem] != '[' && (host[stem] == '\0' || host[stem] == '.'))
            return true;
        list += stem;
        if (*list == '[') {
            size_t digits = has_stem ? strspn(host + stem, "0123456789") : 0;
            bool is_candidate =
                digits > 0 && (host[stem + digits] == '\0' || host[stem + digits] == '.');
            unsigned long number = is_candidate ? strtoul(host + stem, NULL, 10) : 0, first, last;
            bool is_in_range = false;
            for (list++; next_range(&list, &first, &last);)
                is_in_range |= first <= number && number <= last;
            size_t tail = strcspn(list, ", \n");
            if (is_candidate && is_in_range && tail == 1)
                return true;
            /* A name that goes on after its bracket is not understood, and so matches nothing. */
            if (tail != 1)
                return false;
            list += tail;
        }
        list += *list == ',';
    }
    return false;
}

/* mpirun starts its daemons as a step of one task a host, which with --gpus-per-task is shown one
 * task's GPUs. A step of the user's own srun is left as it is, since others may run beside it. */
static bool find_hidden_gpus(const char *job, const char *host, struct mt_batch_answer *answer,
                             mt_ids *gpus) {
    if (!getenv("SLURM_GPUS_PER_TASK") ||
        !(getenv("OMPI_COMM_WORLD_RANK") || getenv("MPI_LOCALRANKID")))
        return false;
    mt_buf *text = &answer->gpus_text;
    if (!answer->was_asked_for_gpus &&
        !(mt_capture((const char *[]){"scontrol", "-d", "show", "job", job, NULL},
                     MT_BATCH_QUERY_TIMEOUT_US, text) &&
          mt_capture((const char *[]){"scontrol", "show", "config", NULL},
                     MT_BATCH_QUERY_TIMEOUT_US, text)))
        text->count = 0;
    answer->was_asked_for_gpus = true;
    /* The lines read "Nodes=h[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:2(IDX:0,3)". */
    char *copy = mt_strdup(mt_buf_text(text)), *rest = copy;
    bool is_own_job = false, is_confined = false;
    for (const char *line; (line = mt_text_next_line(&rest));) {
        line += strspn(line, " ");
        if (mt_text_starts_with(line, "JobId="))
            is_own_job = mt_batch_number(line + strlen("JobId=")) == mt_batch_number(job);
        is_confined |= mt_text_starts_with(line, "ConstrainDevices") && strstr(line, "yes");
        const char *gres = strstr(line, " GRES=gpu:"), *ids = gres ? strstr(gres, "(IDX:") : NULL;
        if (!is_own_job || !ids || !mt_text_starts_with(line, "Nodes=") ||
            !list_has_host(line + strlen("Nodes="), host))
            continue;
        ids += strlen("(IDX:");
        for (unsigned long first, last; next_range(&ids, &first, &last);)
            for (; first <= last && first < MOST_GPUS; first++)
                MT_PUSH(*gpus, (uint32_t)first);
    }
    free(copy);
    return !is_confined;
}

/* Slurm reports a job without a limit as ending in a year. */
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

/* Slurm sets this variable only since version 23.02. */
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
                                         .find_hidden_gpus = find_hidden_gpus,
                                         .ask_end = ask_end,
                                         .stated_end = stated_end};
