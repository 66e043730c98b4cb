#include "site/batch_system.h"

#include <string.h>

/* LSB_MCPU_HOSTS reads "host1 4 host2 8". Returns the number of hosts. */
static uint32_t read_lsf_hosts(const char *host, uint32_t *cpus) {
    const char *text = getenv("LSB_MCPU_HOSTS");
    uint32_t hosts = 0;
    while (text && *(text += strspn(text, " "))) {
        bool is_own = strcspn(text, ". ") == strcspn(host, ".") &&
                      strncmp(text, host, strcspn(host, ".")) == 0;
        char *rest;
        uint32_t count = (uint32_t)strtoul(text + strcspn(text, " "), &rest, 10);
        *cpus += is_own ? count : 0;
        text = rest;
        hosts++;
    }
    return hosts;
}

static uint32_t cpus(const char *host) {
    uint32_t count = 0;
    read_lsf_hosts(host, &count);
    return count;
}

static uint32_t host_count(void) {
    uint32_t unused = 0;
    return read_lsf_hosts("", &unused);
}

const struct mt_batch_system mt_lsf = {"LSB_JOBID", cpus, NULL, host_count, NULL};
