/* Reads one task of a job file. Its own keys replace the defaults, and a default that cannot apply
 * to it is left out. */
#ifndef MT_FORMATS_JOB_TASK_H
#define MT_FORMATS_JOB_TASK_H

#include "formats/formats.h"
#include "formats/job_keys.h"

struct mt_task_reader;

struct mt_task_reader *mt_task_reader_create(struct mt_workload *workload,
                                             const struct mt_read_options *options);
void mt_task_reader_destroy(struct mt_task_reader *reader);

/* From now on, a task whose list cannot be read becomes a stand-in: see model/extras.h. */
void mt_task_reader_allow_stand_ins(struct mt_task_reader *reader);

/* Both take a value in validated JSON text. The defaults come first, and may be NULL; the
 * options' settings are applied to them. */
bool mt_task_reader_set_defaults(struct mt_task_reader *reader, const char *value,
                                 struct mt_error *error);
bool mt_task_reader_add(struct mt_task_reader *reader, const char *value, uint32_t line,
                        struct mt_error *error);
/* Refuses a --set key that would do nothing, because no task has the key that it needs. */
bool mt_task_reader_finish(struct mt_task_reader *reader, struct mt_error *error);

/* Where the last error was. */
struct mt_task_fault {
    const char *key; /* NULL: the task as a whole */
    bool names_key;  /* the fault is in the key's value, so the key belongs in the path */
    bool in_defaults;
    bool in_settings; /* that default came from --set */
};

struct mt_task_fault mt_task_reader_fault(const struct mt_task_reader *reader);

#endif
