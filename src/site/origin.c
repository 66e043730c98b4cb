#include "site/origin.h"

#include "base/text.h"
#include "base/units.h"
#include "os/files.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

static struct {
    bool is_known;
    struct mt_affinity affinity;
    mt_buf variables;
} origin;

static bool read_process_file(pid_t pid, const char *name, mt_buf *content) {
    char *path = mt_format("/proc/%d/%s", (int)pid, name);
    content->count = 0;
    bool is_read = mt_read_file(path, 64 * MT_MIB, content);
    mt_buf_text(content);
    free(path);
    return is_read;
}

static const char *find_variable(const mt_buf *variables, const char *name) {
    size_t length = strlen(name);
    for (size_t at = 0; at < variables->count;) {
        const char *variable = (const char *)variables->at + at;
        if (strncmp(variable, name, length) == 0 && variable[length] == '=')
            return variable + length + 1;
        at += strlen(variable) + 1;
    }
    return NULL;
}

/* True also of a wrapper script that a launcher has started in the rank's place. */
static bool is_of_a_rank(const mt_buf *variables) {
    return find_variable(variables, "OMPI_COMM_WORLD_RANK") ||
           find_variable(variables, "PMI_RANK") || find_variable(variables, "PMIX_RANK");
}

static pid_t parent_of(pid_t pid) {
    mt_buf status = {0};
    read_process_file(pid, "status", &status);
    const char *line = strstr(mt_buf_text(&status), "\nPPid:");
    pid_t parent = line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
    MT_RELEASE(status);
    return parent;
}

static bool is_slurm_daemon(pid_t pid) {
    mt_buf name = {0};
    read_process_file(pid, "comm", &name);
    bool is_it = mt_text_starts_with(mt_buf_text(&name), "slurmstepd");
    MT_RELEASE(name);
    return is_it;
}

/* Returns the origin's pid, and leaves its variables in `origin`. Returns 0 if the launcher is a
 * system service other than Slurm, since then no mask says what the job may use. */
static pid_t find_origin(void) {
    pid_t pid = getpid();
    mt_buf above = {0};
    for (char **variable = environ; *variable; variable++)
        mt_buf_add(&origin.variables, *variable, strlen(*variable) + 1);
    while (is_of_a_rank(&origin.variables)) {
        pid_t parent = parent_of(pid);
        if (!read_process_file(parent, "environ", &above)) {
            pid = getenv("SLURM_STEP_ID") ? pid : 0;
            break;
        }
        /* A run inside a task has only what that task was given. */
        if (is_slurm_daemon(parent) ||
            (getenv("MTSCHED_TASK_ID") && !find_variable(&above, "MTSCHED_TASK_ID")))
            break;
        mt_buf below = origin.variables;
        origin.variables = above;
        above = below;
        pid = parent;
    }
    MT_RELEASE(above);
    return pid;
}

static void look_once(void) {
    if (origin.is_known)
        return;
    origin.is_known = true;
    pid_t pid = find_origin();
    if (pid == 0 ||
        sched_getaffinity(pid, sizeof origin.affinity.bits, (cpu_set_t *)origin.affinity.bits) != 0)
        memset(origin.affinity.bits, 0xff, sizeof origin.affinity.bits);
}

const struct mt_affinity *mt_origin_affinity(void) {
    look_once();
    return &origin.affinity;
}

const char *mt_origin_variable(const char *name) {
    look_once();
    return find_variable(&origin.variables, name);
}
