/* Asks the batch system, if there is one, what it has granted to this job. Callers need not know
 * which system it is. Outside a job, every answer is empty. */
#ifndef MT_SITE_BATCH_H
#define MT_SITE_BATCH_H

#include "base/buf.h"

/* The Slurm, PBS or LSF job's id, and the variable that holds it; NULL outside a job. */
const char *mt_batch_job_id(void);
const char *mt_batch_job_variable(void);
/* A command that prints the system's version, or NULL. */
const char *const *mt_batch_version_command(void);
/* The allocation's hosts; 0 where the system does not say. */
uint32_t mt_batch_host_count(void);

/* The job's share of one host. A number is 0 where the system does not say. */
struct mt_batch_share {
    uint32_t cpus, gpus;
    int64_t memory_bytes;
    const char *cpus_source, *memory_source;
};

/* What the system has told this rank about its own host. Slurm alone does that. */
struct mt_batch_share mt_batch_share_of_rank(void);

/* The three functions below may run a program of the system, and wait some seconds for it. They
 * keep its answer in `answer`, which starts empty, so that one question serves all hosts. */
struct mt_batch_answer {
    bool was_asked, was_asked_for_gpus;
    mt_buf text, gpus_text;
};

void mt_batch_answer_release(struct mt_batch_answer *answer);

/* Returns the job's share of a host whose ranks were not told it by their variables. */
struct mt_batch_share mt_batch_share_of_host(const char *host, struct mt_batch_answer *answer);
/* Whether the system counts hardware threads as CPUs. The host has more threads than cores. */
bool mt_batch_counts_threads(const char *host, uint32_t cores, struct mt_batch_answer *answer);
/* Where the launcher's processes may have been shown only some of the job's GPUs on a host, appends
 * all that the job has there. Returns whether those processes are able to use them. */
bool mt_batch_find_hidden_gpus(const char *host, struct mt_batch_answer *answer, mt_ids *gpus);
/* True if the job has no GPU unless the system lists it in a variable. */
bool mt_batch_lists_gpus(void);

struct mt_batch_end {
    int64_t left_us;    /* MT_NEVER without a limit */
    int64_t lag_us;     /* by how much that may be too long */
    const char *source; /* NULL: nothing could be found out */
};

/* Asks the system, which may take some seconds. */
struct mt_batch_end mt_batch_ask_end(void);
/* The end as the job's variables gave it at its start. */
struct mt_batch_end mt_batch_stated_end(void);

/* A positive integer variable, or 0. */
int64_t mt_env_number(const char *name);

#endif
