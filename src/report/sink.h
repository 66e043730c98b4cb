/* A sink is where a report goes: stdout or a file. A regular file is written under another name,
 * and replaces the old one only once it is complete. */
#ifndef MT_REPORT_SINK_H
#define MT_REPORT_SINK_H

#include "base/buf.h"
#include "base/error.h"

#include <stdio.h>

/* Writers append to `pending`. For stdout, `{.file = stdout}` is ready for use. */
struct mt_sink {
    FILE *file;
    mt_buf pending;
    int failure;             /* the first errno */
    const char *name;        /* as the user gave it */
    char *path, *draft_path; /* NULL unless a regular file is being replaced */
};

/* "-" is stdout. Refuses the files of the run in `run_dir`, and its job file `source`. */
bool mt_sink_open(struct mt_sink *sink, const char *name, const char *run_dir, const char *source,
                  struct mt_error *error);
/* Writes `pending` out once it has grown large. */
void mt_sink_spill(struct mt_sink *sink);
/* Cannot fail for stdout, whose errors `main` reports. */
bool mt_sink_close(struct mt_sink *sink, struct mt_error *error);

#endif
