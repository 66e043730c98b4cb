/* Makes a task of `[--KEY VALUE...] -- PROGRAM [ARG...]`, with the caller's directory and
 * environment. */
#ifndef MT_CLI_PROGRAM_TASK_H
#define MT_CLI_PROGRAM_TASK_H

#include "cli/options.h"

/* Appends the encoded task to `tasks`, and the variables that it refers to to `environment`.
 * It adds the umask to `manners`, which has bits of mt_manner. */
bool mt_program_task_encode(struct mt_settings *settings, unsigned manners, mt_buf *tasks,
                            mt_buf *environment);
/* What a task submits outlasts it, and must follow a project that is copied or moved. So for a task
 * of the run, this writes "." in place of the folder where the run was started. */
const char *mt_path_in_project(const char *run_dir, const char *whole, mt_buf *out);

#endif
