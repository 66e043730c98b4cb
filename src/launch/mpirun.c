#include "launch/mpirun.h"

#include "base/text.h"
#include "base/units.h"
#include "comm/launcher.h"
#include "comm/world.h"
#include "model/shape.h"
#include "os/capture.h"
#include "os/loop.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROBES_AT_ONCE = 32 };
#define VERSION_TIMEOUT_US (30 * MT_SECOND_US)

static bool identify(struct mt_mpirun *mpirun) {
    mt_buf answer = {0};
    mt_capture((const char *[]){mpirun->program, "--version", NULL}, VERSION_TIMEOUT_US, &answer);
    const char *text = mt_buf_text(&answer), *open_mpi = strstr(text, "(Open");
    const char *version = open_mpi ? strchr(open_mpi, ')') : NULL;
    bool suits = mt_mpi_is_open_mpi() ? version != NULL : *text && !open_mpi;
    mpirun->kind = !version                             ? MT_MPIRUN_HYDRA
                   : strtol(version + 1, NULL, 10) >= 5 ? MT_MPIRUN_OPEN_MPI_5
                                                        : MT_MPIRUN_OPEN_MPI_4;
    MT_RELEASE(answer);
    return suits;
}

bool mt_mpirun_find(struct mt_mpirun *mpirun, struct mt_error *error) {
    const char *chosen = getenv("MTSCHED_MPIRUN");
    const char *candidates[] = {chosen ? chosen : MT_MPIEXEC, "mpirun", "mpiexec", "mpirun.openmpi",
                                "mpirun.mpich"};
    for (size_t i = 0; i < (chosen ? 1 : MT_COUNT_OF(candidates)); i++) {
        mpirun->program = candidates[i];
        if (identify(mpirun))
            return true;
    }
    return mt_fail(error,
                   "found no mpirun for %s; put it on the PATH, or name it in MTSCHED_MPIRUN",
                   mt_mpi_name());
}

static void add_words(mt_strings *words, const char *const *more) {
    for (; *more; more++)
        MT_PUSH(*words, mt_strdup(*more));
}

static void add_hosts(mt_strings *words, const struct mt_mpirun *mpirun,
                      const mt_host_list *hosts) {
    mt_buf list = {0};
    uint32_t ranks = 0;
    MT_EACH (host, *hosts) {
        mt_buf_printf(&list, "%s%s:%u", ranks > 0 ? "," : "", host->name, host->ranks);
        ranks += host->ranks;
    }
    add_words(words, (const char *[]){mpirun->kind == MT_MPIRUN_HYDRA ? "-hosts" : "--host",
                                      mt_buf_text(&list), "-n", NULL});
    MT_PUSH(*words, mt_format("%u", ranks));
    MT_RELEASE(list);
}

/* Open MPI gives ranks on other hosts none of the environment, and rank 0 may be among them. */
static void export_environment(mt_strings *words) {
    mt_buf variables = {0};
    mt_env_add_shared(&variables);
    struct mt_words rest = mt_words_of(&variables);
    for (const char *variable; (variable = mt_words_next(&rest));) {
        if (mt_text_starts_with(variable, "OMPI_") || mt_text_starts_with(variable, "SLURM_") ||
            *variable == '=')
            continue;
        MT_PUSH(*words, mt_strdup("-x"));
        MT_PUSH(*words, mt_strndup(variable, strcspn(variable, "=")));
    }
    MT_RELEASE(variables);
}

mt_strings mt_mpirun_words(const struct mt_mpirun *mpirun, const mt_host_list *hosts,
                           uint32_t ranks) {
    /* With these the job outlives a rank. Hydra has no such mode that works. */
    static const char *const flags[][8] = {
        [MT_MPIRUN_OPEN_MPI_4] = {"--bind-to", "none", "--enable-recovery"},
        [MT_MPIRUN_OPEN_MPI_5] = {"--bind-to", "none", "--with-ft", "ulfm"},
        [MT_MPIRUN_HYDRA] = {NULL}};
    mt_strings words = {0};
    MT_PUSH(words, mt_strdup(mpirun->program));
    /* Open MPI 5 would take this as leave to ignore the hosts' counts. */
    if (mpirun->kind == MT_MPIRUN_OPEN_MPI_4 ||
        (mpirun->kind == MT_MPIRUN_OPEN_MPI_5 && hosts->count == 0))
        MT_PUSH(words, mt_strdup("--oversubscribe"));
    add_words(&words, flags[mpirun->kind]);
    if (hosts->count > 0) {
        add_hosts(&words, mpirun, hosts);
        if (mpirun->kind != MT_MPIRUN_HYDRA)
            export_environment(&words);
        return words;
    }
    add_words(&words, mpirun->kind == MT_MPIRUN_HYDRA
                          ? (const char *[]){"-ppn", "1", "-n", NULL}
                          : (const char *[]){"--map-by", "node", "-n", NULL});
    MT_PUSH(words, mt_format("%u", ranks));
    return words;
}

struct probe {
    pid_t pid;
    int output;
};

static struct probe start_probe(const struct mt_mpirun *mpirun, struct mt_host_ranks host) {
    mt_strings words = {0};
    host.ranks = 1;
    MT_PUSH(words, mt_strdup(mpirun->program));
    add_hosts(&words, mpirun, &(mt_host_list){&host, 1, 1});
    MT_PUSH(words, mt_strdup("true"));
    MT_PUSH(words, NULL);
    struct probe probe;
    probe.pid = mt_start_piped((const char *const *)words.at, &probe.output, NULL);
    mt_strings_release(&words);
    return probe;
}

static bool await_probe(struct probe probe, int64_t until_us) {
    int status = -1;
    if (probe.pid < 0)
        return false;
    while (waitpid(probe.pid, &status, WNOHANG) == 0) {
        if (mt_now_us() >= until_us)
            kill(-probe.pid, SIGKILL);
        usleep(10 * MT_MILLISECOND_US);
    }
    close(probe.output);
    return status == 0;
}

void mt_mpirun_drop_silent_hosts(const struct mt_mpirun *mpirun, mt_host_list *hosts,
                                 int64_t timeout_us) {
    size_t kept = 0;
    for (size_t first = 0; first < hosts->count; first += PROBES_AT_ONCE) {
        struct probe probes[PROBES_AT_ONCE];
        size_t count = MT_MIN(hosts->count - first, PROBES_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            probes[i] = start_probe(mpirun, hosts->at[first + i]);
        int64_t until_us = mt_now_us() + timeout_us;
        for (size_t i = 0; i < count; i++) {
            struct mt_host_ranks host = hosts->at[first + i];
            if (await_probe(probes[i], until_us)) {
                hosts->at[kept++] = host;
            } else {
                mt_say("%s does not answer; going on without it", host.name);
                free(host.name);
            }
        }
    }
    hosts->count = kept;
}

static bool add_host(mt_host_list *hosts, char *entry, struct mt_error *error) {
    const char *name = strsep(&entry, ":");
    int64_t ranks = 0;
    if (*name == '\0' || *name == '-' || strpbrk(name, " \t"))
        return mt_fail(error, "\"%s\" is not a host's name", name);
    if (entry && !mt_parse_integer(entry, 1, MT_MAX_WIDTH, &ranks, error))
        return mt_fail_in(error, "the ranks of %s ", name);
    MT_PUSH(*hosts, (struct mt_host_ranks){mt_strdup(name), (uint32_t)ranks});
    return true;
}

bool mt_host_list_parse(mt_host_list *hosts, const char *text, uint32_t ranks,
                        struct mt_error *error) {
    char *copy = mt_strdup(text), *rest = copy;
    bool valid = true;
    for (char *entry; valid && (entry = strsep(&rest, ","));)
        valid = add_host(hosts, entry, error);
    free(copy);
    int64_t stated = 0, sharing = 0;
    MT_EACH (host, *hosts) {
        stated += host->ranks;
        sharing += host->ranks == 0;
    }
    int64_t left = ranks > 0 ? ranks - stated : sharing + (sharing > 0);
    if (valid && (left < sharing || (sharing == 0 && left > 0)))
        return mt_fail(error, "-n %u does not match these hosts, which take %s%lld ranks", ranks,
                       sharing > 0 ? "at least " : "", (long long)(stated + sharing));
    MT_EACH (host, *hosts) {
        if (host->ranks == 0 && sharing > 0) {
            host->ranks = (uint32_t)((left + sharing - 1) / sharing);
            left -= host->ranks;
            sharing--;
        }
    }
    return valid;
}

void mt_host_list_release(mt_host_list *hosts) {
    MT_EACH (host, *hosts)
        free(host->name);
    MT_RELEASE(*hosts);
}
