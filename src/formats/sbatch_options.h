/* Reads the #SBATCH lines of a script by sbatch's own rules. An option is kept, ignored because it
 * concerns only the queue, or refused because results could depend on it. */
#ifndef MT_FORMATS_SBATCH_OPTIONS_H
#define MT_FORMATS_SBATCH_OPTIONS_H

#include "base/buf.h"
#include "base/error.h"

enum mt_sbatch_option {
    MT_SBATCH_ARRAY,
    MT_SBATCH_CHDIR,
    MT_SBATCH_CPUS_PER_GPU,
    MT_SBATCH_CPUS_PER_TASK,
    MT_SBATCH_ERROR,
    MT_SBATCH_EXCLUSIVE,
    MT_SBATCH_EXPORT,
    MT_SBATCH_GPUS,
    MT_SBATCH_GPUS_PER_NODE,
    MT_SBATCH_GPUS_PER_TASK,
    MT_SBATCH_GRES,
    MT_SBATCH_IGNORE_PBS,
    MT_SBATCH_INPUT,
    MT_SBATCH_JOB_NAME,
    MT_SBATCH_MEM,
    MT_SBATCH_MEM_PER_CPU,
    MT_SBATCH_MEM_PER_GPU,
    MT_SBATCH_MINCPUS,
    MT_SBATCH_NODES,
    MT_SBATCH_NTASKS,
    MT_SBATCH_NTASKS_PER_GPU,
    MT_SBATCH_NTASKS_PER_NODE,
    MT_SBATCH_OUTPUT,
    MT_SBATCH_TIME,
    MT_SBATCH_KEPT_COUNT
};

struct mt_sbatch_value {
    char *text; /* NULL if the option is not given; "" if it has no value */
    const char *name;
    uint32_t line;
};

struct mt_sbatch_script {
    struct mt_sbatch_value options[MT_SBATCH_KEPT_COUNT]; /* the last of each counts */
    char *interpreter, *argument;                         /* of the #! line */
    mt_buf body;                                          /* without that and the directives */
    uint32_t lines_left_out;
    uint32_t first_unread_line; /* of a directive that sbatch would not read; or 0 */
};

/* Whether the text is a script with #SBATCH lines, or has a directive for an array. */
bool mt_is_sbatch_script(const char *text);
/* Errors start with "LINE: ". Release the script either way. */
bool mt_sbatch_parse(struct mt_sbatch_script *script, const char *text, struct mt_error *error);
void mt_sbatch_release(struct mt_sbatch_script *script);
/* Puts the option's line and name before the error, and returns false. */
bool mt_sbatch_blame(const struct mt_sbatch_value *option, struct mt_error *error);

#endif
