/* The JSON job file and JSON Lines: their outline here, the keys of a task in job_task.h. */
#ifndef MT_FORMATS_JOB_FILE_H
#define MT_FORMATS_JOB_FILE_H

#include "formats/formats.h"

/* Errors start with "LINE:". */
bool mt_job_file_read(struct mt_workload *workload, char *text,
                      const struct mt_read_options *options, struct mt_error *error);
/* One task a line, and no defaults. */
bool mt_json_lines_read(struct mt_workload *workload, char *text,
                        const struct mt_read_options *options, struct mt_error *error);

#endif
