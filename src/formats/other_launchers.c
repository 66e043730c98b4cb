#include "formats/other_launchers.h"

#include "base/map.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
#define INSTEAD_OF_OPTIONS                                                                         \
    "remove the line, and say what each task needs as in --set cpus=4 --set memory=8G --set "      \
    "gpus=1 --set time_limit=2h"

/* What follows the word and its blanks if the text starts with it, or NULL. */
static const char *after_word(const char *text, const char *word) {
    size_t length = strlen(word);
    if (strncasecmp(text, word, length) != 0 || !strchr(" \t", text[length]))
        return NULL;
    return text + length + strspn(text + length, " \t");
}

static bool refuse_disbatch(const char *rest, struct mt_error *error) {
    if (after_word(rest, "BARRIER"))
        return mt_fail(error, "#DISBATCH BARRIER is not supported; " MT_INSTEAD_OF_BARRIER);
    if (after_word(rest, "REPEAT"))
        return mt_fail(error, "#DISBATCH REPEAT is not supported; write the command once, with "
                              "$MTSCHED_ITEM for $DISBATCH_REPEAT_INDEX, and give its numbers as "
                              "in --set array=0-99");
    if (after_word(rest, "PERENGINE") || after_word(rest, "PERNODE"))
        return mt_fail(error,
                       "#DISBATCH %.*s is not supported; in a job file, a task with "
                       "\"hosts\": N and \"launch\": \"each\" runs once on each host",
                       (int)strcspn(rest, " \t"), rest);
    return mt_fail(error, "\"#DISBATCH %.60s\" is not supported; only PREFIX and SUFFIX are", rest);
}

static bool check_comment(const char *line, struct mt_error *error) {
    static const char *const directives[][2] = {{"#SWARM", "swarm"},
                                                {"#SBATCH", "Slurm"},
                                                {"#PBS", "PBS"},
                                                {"#BSUB", "LSF"},
                                                {"#$", "Grid Engine"}};
    const char *rest;
    /* Other than #DISBATCH, a directive in lower case is a comment, such as "#swarm -f FILE". */
    if ((rest = after_word(line, "#DISBATCH")))
        return refuse_disbatch(rest, error);
    for (size_t i = 0; i < MT_COUNT_OF(directives); i++) {
        const char *name = directives[i][0];
        if (!mt_text_starts_with(line, name) || !(rest = after_word(line, name)) || *rest != '-')
            continue;
        if (strcmp(name, "#SBATCH") == 0 && (strstr(rest, "--array") || rest[1] == 'a'))
            return mt_fail(error, "#SBATCH --array makes this one script, and no list of commands; "
                                  "give --format sbatch");
        return mt_fail(error,
                       "%s holds options for %s, which mtsched does not read; " INSTEAD_OF_OPTIONS,
                       name, directives[i][1]);
    }
    return true;
}

bool mt_check_no_directive(const char *line, struct mt_error *error) {
    static const char *const substitutions[][2] = {
        {"PYL_ID", "write $MTSCHED_TASK_ID"},
        {"PYLTID", "write $MTSCHED_TASK_ID"},
        {"PYL_MPIEXEC", "remove it, and give the program's processes as in --set procs=4"}};
    if (*line == '#')
        return check_comment(line, error);
    if (strcmp(line, "barrier") == 0 || strcmp(line, "__barrier__") == 0)
        return mt_fail(error, "pylauncher's %s is not supported; " MT_INSTEAD_OF_BARRIER, line);
    int digits = (int)strspn(line, "0123456789");
    if (digits > 0 && digits < 8 && line[digits] == ',' && !isdigit((uint8_t)line[digits + 1]))
        return mt_fail(error,
                       "pylauncher's core count \"%.*s,\" is not supported; remove it and "
                       "give --set cpus=%.*s (procs for an MPI program), or give each task of a "
                       "job file its own \"cpus\"",
                       digits, line, digits, line);
    for (size_t i = 0; i < MT_COUNT_OF(substitutions); i++)
        if (strstr(line, substitutions[i][0]))
            return mt_fail(error, "pylauncher's %s is not replaced; %s instead",
                           substitutions[i][0], substitutions[i][1]);
    return true;
}

enum meaning { TASK_NUMBER, ARRAY_INDEX, SLOT, OTHER };

static const struct variable {
    const char *name; /* one that ends in _ stands for all that start so */
    const char *launcher;
    const char *program; /* a script that runs it may be passing the variable on to it */
    enum meaning meaning;
} variables[] = {
    {"SLURM_ARRAY_TASK_ID", "a Slurm array", "sbatch", ARRAY_INDEX},
    {"SLURM_ARRAY_", "a Slurm array", "sbatch", OTHER},
    {"PBS_ARRAY_INDEX", "a PBS array", "qsub", ARRAY_INDEX},
    {"PBS_ARRAYID", "a Torque array", "qsub", ARRAY_INDEX},
    {"SGE_TASK_ID", "a Grid Engine array", "qsub", ARRAY_INDEX},
    {"LSB_JOBINDEX", "an LSF array", "bsub", ARRAY_INDEX},
    {"DISBATCH_REPEAT_INDEX", "disBatch", "disBatch", ARRAY_INDEX},
    {"DISBATCH_TASKID", "disBatch", "disBatch", TASK_NUMBER},
    {"DISBATCH_TASKID_ZP", "disBatch", "disBatch", TASK_NUMBER},
    {"DISBATCH_STREAM_INDEX", "disBatch", "disBatch", TASK_NUMBER},
    {"DISBATCH_STREAM_INDEX_ZP", "disBatch", "disBatch", TASK_NUMBER},
    {"DISBATCH_", "disBatch", "disBatch", OTHER},
    {"LAUNCHER_JID", "TACC Launcher", "paramrun", TASK_NUMBER},
    {"LAUNCHER_TSK_ID", "TACC Launcher", "paramrun", SLOT},
    {"LAUNCHER_HOST_ID", "TACC Launcher", "paramrun", OTHER},
    {"LAUNCHER_NJOBS", "TACC Launcher", "paramrun", OTHER},
    {"LAUNCHER_NHOSTS", "TACC Launcher", "paramrun", OTHER},
    {"LAUNCHER_NPROCS", "TACC Launcher", "paramrun", OTHER},
    {"LAUNCHER_PPN", "TACC Launcher", "paramrun", OTHER},
    {"SWARM_PROC_ID", "swarm", "swarm -", SLOT},
    {"PARALLEL_SEQ", "GNU parallel", "parallel ", TASK_NUMBER},
    {"PARALLEL_JOBSLOT", "GNU parallel", "parallel ", SLOT},
};

static const struct variable *find_variable(const char *name, size_t length) {
    for (const struct variable *known = variables; known < variables + MT_COUNT_OF(variables);
         known++) {
        if (*known->name != *name)
            continue;
        size_t own = strlen(known->name);
        if (strncmp(name, known->name, own) == 0 && (own == length || known->name[own - 1] == '_'))
            return known;
    }
    return NULL;
}

static bool is_set(const char *name, const char *script, struct mt_words env) {
    char *assignment = mt_format("%s=", name), *loop = mt_format("for %s ", name);
    bool is_found = getenv(name) || strstr(script, assignment) || strstr(script, loop);
    for (const char *variable; (variable = mt_words_next(&env));)
        is_found |= mt_text_starts_with(variable, assignment);
    free(assignment);
    free(loop);
    return is_found;
}

static bool refuse_variable(const char *name, const struct variable *known,
                            struct mt_error *error) {
    static const char *const advice[][2] = {
        [TASK_NUMBER] = {"write $MTSCHED_TASK_ID instead, or give", "{id}"},
        [ARRAY_INDEX] = {"in an array (the key \"array\", or --set array=1-100), write "
                         "$MTSCHED_ITEM instead, or give",
                         "{item}"},
        [SLOT] = {"to choose a GPU use --set gpus=1; to keep files apart write $MTSCHED_TASK_ID "
                  "instead, or give",
                  "{id}"},
        [OTHER] = {"write its value instead, or give", "VALUE"}};
    return mt_fail(error, "$%.60s is set by %s, and would be empty here; %s --set 'env.%.60s=%s'",
                   name, known->launcher, advice[known->meaning][0], name,
                   advice[known->meaning][1]);
}

bool mt_check_no_foreign_variable(const char *script, struct mt_words env, struct mt_error *error) {
    struct mt_names settled = {0};
    bool valid = true;
    /* In arithmetic a variable needs no $. */
    bool has_arithmetic = strstr(script, "((") != NULL;
    const char *at = has_arithmetic ? script : strchrnul(script, '$');
    while (valid && *(at += strcspn(at, NAME_CHARACTERS))) {
        const char *start = at, *sign = at - (at > script && at[-1] == '{');
        at += strspn(at, NAME_CHARACTERS);
        bool has_dollar = sign > script && sign[-1] == '$';
        bool is_read = has_dollar ? sign - 1 == script || sign[-2] != '\\' : has_arithmetic;
        const struct variable *known = is_read ? find_variable(start, (size_t)(at - start)) : NULL;
        if (!known)
            continue;
        char *name = mt_strndup(start, (size_t)(at - start));
        size_t count = settled.names.count;
        valid = mt_names_intern(&settled, name) < count || count > MT_COUNT_OF(variables) ||
                is_set(name, script, env) || strstr(script, known->program) ||
                refuse_variable(name, known, error);
        free(name);
    }
    mt_names_release(&settled);
    return valid;
}
