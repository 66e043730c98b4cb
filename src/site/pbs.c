/* Finds what PBS Professional, OpenPBS and Torque grant, from qstat or else from variables. */
#include "base/map.h"
#include "base/text.h"
#include "os/capture.h"
#include "os/files.h"
#include "site/batch_system.h"

#include <ctype.h>
#include <string.h>

/* The server hears of the time that a job has used only every minute or two. */
#define USED_TIME_LAG_US (180 * MT_SECOND_US)

/* Returns the number of hosts in the node file, and counts the lines that name `host`. */
static uint32_t read_node_file(const char *host, uint32_t *lines) {
    const char *node_file = getenv("PBS_NODEFILE");
    mt_buf content = {0};
    struct mt_names names = {0};
    if (node_file)
        mt_read_file(node_file, 64 * MT_MIB, &content);
    char *rest = mt_buf_text(&content);
    for (const char *line; (line = mt_text_next_line(&rest));) {
        if (*line == '\0')
            continue;
        mt_names_intern(&names, line);
        *lines += mt_batch_is_host(line, host);
    }
    uint32_t hosts = (uint32_t)names.names.count;
    mt_names_release(&names);
    MT_RELEASE(content);
    return hosts;
}

static uint32_t host_count(void) {
    uint32_t unused = 0;
    return read_node_file("", &unused);
}

static void ask_qstat(const char *job, mt_buf *answer) {
    if (!mt_capture((const char *[]){"qstat", "-f", job, NULL}, MT_BATCH_QUERY_TIMEOUT_US, answer))
        answer->count = 0;
}

/* The value after "NAME = ", for free(); empty if there is none. qstat breaks a long value with a
 * newline and a tab. */
static char *attribute(mt_buf *answer, const char *label) {
    const char *at = strstr(mt_buf_text(answer), label);
    mt_buf value = {0};
    for (at = at ? at + strlen(label) : ""; *at && (*at != '\n' || at[1] == '\t'); at++)
        if (!isspace((unsigned char)*at))
            MT_PUSH(value, (uint8_t)*at);
    return mt_buf_text(&value);
}

/* Such as "4194304kb" or "4gb". */
static int64_t size_bytes(const char *text) {
    static const char units[] = "kmgt";
    char *rest;
    int64_t size = strtoll(text, &rest, 10);
    const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    return size > 0 && size < INT64_C(1) << (52 - shift) ? size << shift : 0;
}

static void add_resources(struct mt_batch_share *share, const char *chunk) {
    for (const char *at = chunk; (at = strchr(at, ':')); at++) {
        if (mt_text_starts_with(at, ":ncpus="))
            share->cpus += mt_batch_number(at + strlen(":ncpus="));
        else if (mt_text_starts_with(at, ":ngpus="))
            share->gpus += mt_batch_number(at + strlen(":ngpus="));
        else if (mt_text_starts_with(at, ":mem="))
            share->memory_bytes += size_bytes(at + strlen(":mem="));
    }
}

/* exec_vnode reads "(a[0]:ncpus=8:mem=4gb+a[1]:ncpus=8)+(b:ncpus=16)", one bracket to a chunk. A
 * vnode need not be named after its host, so exec_host, "a/0*16+b/0*16", gives each chunk's. */
static struct mt_batch_share add_up_chunks(mt_buf *answer, const char *host) {
    struct mt_batch_share share = {.cpus_source = "qstat", .memory_source = "qstat"};
    char *chunks = attribute(answer, "exec_vnode = "), *hosts = attribute(answer, "exec_host = ");
    char *next_chunk = chunks, *next_host = *hosts ? hosts : NULL;
    for (const char *chunk; (chunk = strsep(&next_chunk, ")")) && *chunk;) {
        chunk += strspn(chunk, "+(");
        const char *its_host = strsep(&next_host, "+");
        if (mt_batch_is_host(its_host ? its_host : chunk, host))
            add_resources(&share, chunk);
    }
    free(chunks);
    free(hosts);
    return share;
}

/* The variables give only a lower bound: NCPUS is a chunk's ompthreads, and the node file has a
 * line for each of its mpiprocs. Torque, which has no exec_vnode, writes a line for each core. */
static struct mt_batch_share share_of_host(const char *job, const char *host,
                                           struct mt_batch_answer *answer) {
    if (!answer->was_asked)
        ask_qstat(job, &answer->text);
    answer->was_asked = true;
    struct mt_batch_share share = add_up_chunks(&answer->text, host);
    if (share.cpus > 0)
        return share;
    share.cpus_source = "PBS_NODEFILE";
    read_node_file(host, &share.cpus);
    const char *variable = getenv("PBS_NUM_PPN") ? "PBS_NUM_PPN" : "NCPUS";
    if (mt_env_number(variable) > share.cpus) {
        share.cpus = (uint32_t)mt_env_number(variable);
        share.cpus_source = variable;
    }
    return share;
}

static int64_t duration_us(mt_buf *answer, const char *label) {
    char *text = attribute(answer, label);
    struct mt_error unused;
    int64_t value_us = 0;
    mt_parse_duration(text, &value_us, &unused);
    free(text);
    return value_us;
}

static struct mt_batch_end ask_end(const char *job) {
    mt_buf answer = {0};
    ask_qstat(job, &answer);
    int64_t limit_us = duration_us(&answer, "Resource_List.walltime = ");
    int64_t used_us = duration_us(&answer, "resources_used.walltime = ");
    MT_RELEASE(answer);
    return (struct mt_batch_end){MT_MAX(limit_us - used_us, 0), USED_TIME_LAG_US,
                                 limit_us > 0 ? "qstat" : NULL};
}

/* Torque's variable does not tell how much of the time is used. */
static struct mt_batch_end stated_end(void) {
    int64_t limit_us = mt_env_number("PBS_WALLTIME") * MT_SECOND_US;
    return (struct mt_batch_end){limit_us, 0, limit_us > 0 ? "PBS_WALLTIME" : NULL};
}

const struct mt_batch_system mt_pbs = {.job_variable = "PBS_JOBID",
                                       .version_command = {"qstat", "--version"},
                                       .host_count = host_count,
                                       .share_of_host = share_of_host,
                                       .ask_end = ask_end,
                                       .stated_end = stated_end};
