#include "base/map.h"
#include "base/text.h"
#include "os/capture.h"
#include "os/files.h"
#include "site/batch_system.h"

#include <string.h>

/* PBS Professional's NCPUS is per chunk, and Torque's PBS_NUM_PPN per node. */
static uint32_t cpus(const char *host) {
    (void)host;
    return (uint32_t)MT_MAX(mt_env_number("PBS_NUM_PPN"), mt_env_number("NCPUS"));
}

static uint32_t host_count(void) {
    const char *node_file = getenv("PBS_NODEFILE");
    mt_buf content = {0};
    struct mt_names names = {0};
    if (node_file)
        mt_read_file(node_file, 64 * MT_MIB, &content);
    char *rest = mt_buf_text(&content);
    for (const char *line; (line = mt_text_next_line(&rest));)
        if (*line)
            mt_names_intern(&names, line);
    uint32_t hosts = (uint32_t)names.names.count;
    mt_names_release(&names);
    MT_RELEASE(content);
    return hosts;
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
    mt_capture((const char *[]){"qstat", "-f", job, NULL}, MT_BATCH_QUERY_TIMEOUT_US, &answer);
    int64_t limit_us = qstat_duration_us(mt_buf_text(&answer), "Resource_List.walltime = ");
    int64_t used_us = qstat_duration_us(mt_buf_text(&answer), "resources_used.walltime = ");
    MT_RELEASE(answer);
    if (limit_us == 0)
        limit_us = mt_env_number("PBS_WALLTIME") * MT_SECOND_US;
    return limit_us > 0 ? MT_MAX(limit_us - used_us, 0) : MT_NEVER;
}

const struct mt_batch_system mt_pbs = {"PBS_JOBID", cpus, NULL, host_count, pbs_left_us};
