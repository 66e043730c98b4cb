/* Runs another program and reads its output. The program gets a process group of its own, so that
 * it can be killed with its children. */
#ifndef MT_OS_CAPTURE_H
#define MT_OS_CAPTURE_H

#include "base/buf.h"

#include <sys/types.h>

/* Starts `argv` in its own process group, with no stdin, and with its stdout on
 * `*output`, a new pipe. Its stderr goes to `*errors` in the same way, or nowhere if that is NULL.
 * Returns -1, with errno set, if it cannot. */
pid_t mt_start_piped(const char *const *argv, int *output, int *errors);
/* Appends a program's stdout, and drops its stderr. True if it exits 0 in time; it is killed
 * otherwise. */
bool mt_capture(const char *const *argv, int64_t timeout_us, mt_buf *output);

enum mt_capture_end { MT_CAPTURE_SUCCEEDED, MT_CAPTURE_FAILED, MT_CAPTURE_CUT_SHORT };

/* The same with stderr, and with `variables`, which end in NULL, as the whole environment. */
enum mt_capture_end mt_capture_both(const char *const *argv, char *const *variables,
                                    int64_t timeout_us, mt_buf *output, mt_buf *errors);

#endif
