#include "comm/caller.h"

#include "base/text.h"
#include "comm/launcher.h"
#include "model/command.h"
#include "site/gpus.h"
#include "site/task_environment.h"

#include <string.h>
#include <unistd.h>

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !mt_text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

bool mt_variable_is_the_runs(const char *variable) {
    static const char *const prefixes[] = {"MTSCHED_", "SLURM_",        "PBS_", "LSB_",
                                           "LSF_",     "OMPI_MCA_ras=", NULL};
    return starts_with_any(variable, prefixes) || mt_variable_is_of_rank(variable);
}

static bool is_only_for_caller(const char *variable) {
    static const char *const of_any[] = {
        "_=", "PWD=", "OMP_NUM_THREADS=", "CARGO_MAKEFLAGS=", "MAKE_TERM", NULL};
    static const char *const of_task[] = {
        "RANK=", "LOCAL_RANK=", "WORLD_SIZE=", "LOCAL_WORLD_SIZE=", "MASTER_ADDR=", "MASTER_PORT=",
        "PMC_",  "NCPUS=",      NULL};
    return starts_with_any(variable, of_any) || mt_gpus_is_list_variable(variable) ||
           mt_is_only_for_task(variable) ||
           (getenv("MTSCHED_TASK_ID") && starts_with_any(variable, of_task));
}

/* The descriptors of make's job server do not come along, and its -j is not the task's CPUs. */
static void add_make_flags(mt_buf *words, const char *variable) {
    const char *rest = strchr(variable, '=') + 1;
    mt_buf_add(words, variable, (size_t)(rest - variable));
    while (*rest && !mt_text_starts_with(rest, "-- ")) {
        size_t length = 0;
        while (rest[length] && rest[length] != ' ')
            length += rest[length] == '\\' && rest[length + 1] ? 2 : 1;
        length += rest[length] == ' ';
        if (!mt_text_starts_with(rest, "-j") && !mt_text_starts_with(rest, "--jobserver-"))
            mt_buf_add(words, rest, length);
        rest += length;
    }
    mt_words_add(words, rest);
}

/* A task's PATH may begin with a folder of its keeper. */
static void add_search_path(mt_buf *words, const char *variable) {
    static const char *const folders[] = {"/dev/shm/" MT_PRIVATE_PREFIX, "/tmp/" MT_PRIVATE_PREFIX,
                                          NULL};
    const char *value = variable + strlen("PATH=");
    if (getenv("MTSCHED_TASK_ID") && starts_with_any(value, folders) && strchr(value, ':'))
        value = strchr(value, ':') + 1;
    mt_buf_add_text(words, "PATH=");
    mt_words_add(words, value);
}

void mt_env_add_callers(mt_buf *words) {
    for (char **variable = environ; *variable; variable++) {
        if (!strchr(*variable, '=') || mt_variable_is_the_runs(*variable) ||
            is_only_for_caller(*variable))
            continue;
        if (starts_with_any(*variable, (const char *[]){"MAKEFLAGS=", "MFLAGS=", NULL}))
            add_make_flags(words, *variable);
        else if (mt_text_starts_with(*variable, "PATH="))
            add_search_path(words, *variable);
        else
            mt_words_add(words, *variable);
    }
}
