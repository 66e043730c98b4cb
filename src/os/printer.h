/* The printer writes standard output and standard error for a process that must not wait for them,
 * as it would for a terminal after Ctrl-S or for a pipe to a pager. A thread does the writing, in
 * the order given, and memory holds what it has not written yet. */
#ifndef MT_OS_PRINTER_H
#define MT_OS_PRINTER_H

#include "base/mem.h"

/* From here on, mt_print_line goes through the printer too. Call it after the last fork. */
void mt_printer_start(void);
/* `fd` is STDOUT_FILENO or STDERR_FILENO. Any thread may call it. */
void mt_printer_write(int fd, const void *data, size_t size);
size_t mt_printer_pending_bytes(void);
/* Waits until everything is written, the time is up, or `interruption` (which may be -1) becomes
 * readable. Returns whether everything is written. */
bool mt_printer_await(int64_t until_us, int interruption);
/* The errno of the first write to standard output that failed, or 0. */
int mt_printer_failure(void);

#endif
