/* Receives the signals that stop a run. A signal that was ignored when the program started, as
 * under nohup, stays ignored. */
#ifndef MT_OS_SIGNALS_H
#define MT_OS_SIGNALS_H

#include <stdbool.h>

/* `launch` tells its ranks here which signals it ignores, since Open MPI's mpirun resets them. */
#define MT_IGNORED_SIGNALS_VARIABLE "MTSCHED_INTERNAL_IGNORED_SIGNALS"

bool mt_signal_was_ignored(int signal);
/* Like mt_signals_open for the signals that stop or drain a run, less those that were ignored.
 * SIGPIPE is blocked too, so that a closed pipe is an error of the write. `extra` may be 0. */
int mt_stop_signals_open(int extra);
/* Sets the variable above for this process's children. */
void mt_ignored_signals_export(void);

#endif
