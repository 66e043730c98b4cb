/* Prints what was read as a job file. */
#ifndef MT_FORMATS_JOB_WRITER_H
#define MT_FORMATS_JOB_WRITER_H

#include "model/command.h"
#include "model/workload.h"

#include <stdio.h>

struct mt_write_style {
    /* Makes a command string that has no placeholders mean the same in a job file. NULL: none. */
    void (*escape)(mt_buf *out, const char *script);
    bool keeps_stated; /* writes what the file stated even where that is the default */
};

/* These two take a workload that was read without settings, from a format other than JSON. */
void mt_job_task_write(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def,
                       struct mt_write_style style);
/* Here and in the two functions below, the settings must be valid, and become the defaults. */
void mt_job_file_write(FILE *stream, const struct mt_workload *workload, struct mt_words settings);
/* These two take text that has been validated. */
void mt_json_lines_write(FILE *stream, const char *text, struct mt_words settings);
void mt_job_text_write(FILE *stream, const char *text, struct mt_words settings);

#endif
