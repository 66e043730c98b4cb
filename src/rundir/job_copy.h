/* The text of the job file as a leader with --join has read it, in RUN/job.copy, which only the
 * owner can read. The next leader goes on with it if the file itself has become unusable. */
#ifndef MT_RUNDIR_JOB_COPY_H
#define MT_RUNDIR_JOB_COPY_H

#include "base/buf.h"

/* With NULL, or if it cannot be written, no copy is left. */
void mt_job_copy_replace(const char *run_dir, const mt_buf *text);
/* Fails for a copy that is not this user's own. */
bool mt_job_copy_read(const char *run_dir, mt_buf *text);

#endif
