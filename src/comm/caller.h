/* A task from `exec` or `submit --` gets its caller's environment in place of the run's. But what
 * describes the batch job, the host or mtsched itself is true only as the run has it. */
#ifndef MT_COMM_CALLER_H
#define MT_COMM_CALLER_H

#include "base/buf.h"

#define MT_START_DIR_VARIABLE "MTSCHED_INTERNAL_START_DIR"

/* Whether the task gets NAME=VALUE from the run, and never from its caller. */
bool mt_variable_is_the_runs(const char *variable);
/* Appends this process's other variables as words, less what holds only for this process. */
void mt_env_add_callers(mt_buf *words);

#endif
