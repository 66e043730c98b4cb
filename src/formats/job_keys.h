/* The value of each key of a task, taken by itself. */
#ifndef MT_FORMATS_JOB_KEYS_H
#define MT_FORMATS_JOB_KEYS_H

#include "formats/json_values.h"
#include "model/command.h"
#include "model/placeholders.h"
#include "model/workload.h"

enum mt_job_key {
    MT_KEY_ID,
    MT_KEY_COMMAND,
    MT_KEY_CALL,
    MT_KEY_ARRAY,
    MT_KEY_ITEMS,
    MT_KEY_ITEMS_FROM,
    MT_KEY_HEADER,
    MT_KEY_MAX_PARALLEL,
    MT_KEY_AFTER,
    MT_KEY_AFTER_ANY,
    MT_KEY_AFTER_EACH,
    MT_KEY_CPUS,
    MT_KEY_MEMORY,
    MT_KEY_GPUS,
    MT_KEY_RESOURCES,
    MT_KEY_PROCS,
    MT_KEY_NODES,
    MT_KEY_HOSTS,
    MT_KEY_PROCS_PER_NODE,
    MT_KEY_LAUNCH,
    MT_KEY_PRIORITY,
    MT_KEY_ESTIMATE,
    MT_KEY_DURATION,
    MT_KEY_TIME_LIMIT,
    MT_KEY_RETRIES,
    MT_KEY_CRASH_LIMIT,
    MT_KEY_SUBMIT_AT,
    MT_KEY_PREEMPT,
    MT_KEY_RESTART_OVERHEAD,
    MT_KEY_CWD,
    MT_KEY_STDIN,
    MT_KEY_STDOUT,
    MT_KEY_STDERR,
    MT_KEY_ENV,
    MT_KEY_PIPE_FORWARD,
    MT_KEY_FILE_FORWARD,
    MT_KEY_PMC,
    MT_KEY_SHELL,
    MT_KEY_BACKGROUND,
    MT_KEY_VISIBLE_GPUS,
    MT_KEY_COUNT
};

extern const char *const mt_job_key_names[MT_KEY_COUNT + 1];

/* A task while its keys are read. It points into the JSON values. */
struct mt_job_draft {
    struct mt_workload *workload;
    struct mt_draft draft;
    struct mt_command command; /* less its words, which grow in the buffers below */
    mt_buf args, shell, env, forwards[MT_FORWARD_KINDS];
    struct mt_scalar id;
    struct mt_item_use use;
    const char *items_path; /* read last, when the columns are known */
    bool has_header;
    bool is_script_literal; /* a command string has no placeholders, as in a list */
};

/* "shell" and "array" must be read before "command", whose placeholders depend on them.
 * A later "env" or "resources" adds to an earlier one, and wins where they differ. */
bool mt_job_key_read(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                     struct mt_error *error);

#endif
