/* Runs another program and takes its output. */
#ifndef MT_OS_CAPTURE_H
#define MT_OS_CAPTURE_H

#include "base/buf.h"

#include <sys/types.h>

/* Starts `argv` in its own process group, with no signal blocked, no stdin, and its stdout on
 * `*output`, a new pipe. A quiet one has no stderr. Returns -1, with errno set, if it cannot. */
pid_t mt_start_piped(const char *const *argv, bool is_quiet, int *output);
/* Appends a quiet program's stdout. True if it exits 0 in time; it is killed otherwise. */
bool mt_capture(const char *const *argv, int64_t timeout_us, mt_buf *output);

#endif
