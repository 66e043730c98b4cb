/* Writes what was read from another format as a job file: only the keys that those can express. */
#ifndef MT_FORMATS_JOB_WRITER_H
#define MT_FORMATS_JOB_WRITER_H

#include "model/workload.h"

#include <stdio.h>

void mt_job_file_write(FILE *stream, const struct mt_workload *workload);
/* `text` is JSON Lines that has been read. */
void mt_json_lines_write(FILE *stream, const char *text);

#endif
