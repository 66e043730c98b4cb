/* Finds the processes that are draining: they outlive a task's main process only to finish its
 * output, as the gzip of `program > >(gzip > out.gz)` does. */
#ifndef MT_EXEC_PROCESS_PIPES_H
#define MT_EXEC_PROCESS_PIPES_H

#include "exec/process_tree.h"

/* Adds to `draining` each of `pids` that reads a pipe whose writers among `pids` are all draining
 * or gone, and the children of such processes. */
void mt_process_add_draining(const mt_pids *pids, mt_pids *draining);
/* Appends those of `candidates` that write to a pipe which one of `readers` reads. */
void mt_process_add_writers(const mt_pids *candidates, const mt_pids *readers, mt_pids *writers);

#endif
