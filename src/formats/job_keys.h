/* Reads the value of one key of a task, as its row in model/keys.h says. */
#ifndef MT_FORMATS_JOB_KEYS_H
#define MT_FORMATS_JOB_KEYS_H

#include "formats/json_values.h"
#include "model/command.h"
#include "model/placeholders.h"
#include "model/workload.h"

/* A task while its keys are read. It points into the JSON values. */
struct mt_job_draft {
    struct mt_workload *workload;
    struct mt_draft draft;
    struct mt_command command; /* its words and fields are added last, from the buffers below */
    mt_buf args, shell, env, forwards[MT_FORWARD_KINDS];
    mt_buf fields;                  /* the plain keys that go to the agent, encoded */
    mt_buf script;                  /* a literal command string, as a job file would write it */
    mt_buf series;                  /* of the requests that vary */
    struct mt_item_use request_use; /* apart from `use`, since a request is not part of the work */
    uint64_t varying_keys;
    const cJSON *varying[MT_KEY_COUNT]; /* their values, until the elements are known */
    struct mt_scalar id;
    struct mt_item_use use;
    const char *items_path;  /* read last, when the columns are known */
    const cJSON *product;    /* its files are read last too */
    const char *list_folder; /* or NULL: see mt_read_options */
    bool has_header;
    bool is_script_literal; /* a command string has no placeholders, as in a list */
};

/* "shell" and "array" must be read before "command", whose placeholders depend on them.
 * A later "env" or "resources" adds to an earlier one, and wins where they differ. */
bool mt_job_key_read(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                     struct mt_error *error);

#endif
