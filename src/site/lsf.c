/* Reads what LSF grants from the job's variables. LSF does not tell a job when it ends. */
#include "site/batch_system.h"

#include <string.h>

/* LSB_MCPU_HOSTS reads "host1 4 host2 8". Returns the number of hosts. */
static uint32_t read_hosts(const char *host, uint32_t *cpus) {
    const char *text = getenv("LSB_MCPU_HOSTS");
    uint32_t hosts = 0;
    while (text && *(text += strspn(text, " "))) {
        char *rest;
        uint32_t count = (uint32_t)strtoul(text + strcspn(text, " "), &rest, 10);
        *cpus += mt_batch_is_host(text, host) ? count : 0;
        text = rest;
        hosts++;
    }
    return hosts;
}

static struct mt_batch_share share_of_host(const char *job, const char *host,
                                           struct mt_batch_answer *answer) {
    (void)job;
    (void)answer;
    struct mt_batch_share share = {.cpus_source = "LSB_MCPU_HOSTS"};
    read_hosts(host, &share.cpus);
    return share;
}

static uint32_t host_count(void) {
    uint32_t unused = 0;
    return read_hosts("", &unused);
}

const struct mt_batch_system mt_lsf = {
    .job_variable = "LSB_JOBID", .host_count = host_count, .share_of_host = share_of_host};
