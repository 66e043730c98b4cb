/* A batch system's variables describe the whole job, or the rank that an agent is. A program that
 * believes them takes the agent's rank and all the job's hosts. So a task loses them, and gets
 * those that can be made true of it. */
#ifndef MT_SITE_TASK_ENVIRONMENT_H
#define MT_SITE_TASK_ENVIRONMENT_H

#include "base/buf.h"

/* How the name of a folder begins that lasts no longer than a task or its keeper. */
#define MT_PRIVATE_PREFIX "mtsched."

struct mt_task_place {
    const char *hosts;     /* separated by commas, each once */
    const char *host_file; /* it has a host's name for each process that may be started there */
    uint32_t processes, cpus_per_process, cpus_on_host;
};

/* `variable` reads NAME=VALUE. */
bool mt_is_untrue_of_tasks(const char *variable);
/* Whether a job that the task submits must not inherit it. */
bool mt_is_only_for_task(const char *variable);
/* Appends NAME=VALUE words, each with its NUL. */
void mt_task_environment_add(mt_buf *words, const struct mt_task_place *place);

/* Appends the batch system's name for a host, or for this one if `host` is NULL. */
void mt_add_node_name(mt_buf *text, const char *host);

/* Describes tasks that have one process. It starts zeroed, and lasts as long as its process. */
struct mt_plain_tasks {
    mt_buf host;
    MT_VEC(char *) host_file_by_cpus;
};

void mt_plain_task_environment_add(struct mt_plain_tasks *tasks, mt_buf *words, uint32_t cpus);

#endif
