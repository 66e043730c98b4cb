/* Which of the processes that outlive a task's main one are only finishing its output, as the gzip
 * of `program > >(gzip > out.gz)` is. */
#ifndef MT_EXEC_PROCESS_PIPES_H
#define MT_EXEC_PROCESS_PIPES_H

#include "exec/process_tree.h"

/* Extends `draining` by those of `pids` that read a pipe to which none of the others writes, unless
 * that one is draining too, and by the children of all these. */
void mt_process_add_draining(const mt_pids *pids, mt_pids *draining);
/* Appends those of `candidates` that write to a pipe which one of `readers` reads. */
void mt_process_add_writers(const mt_pids *candidates, const mt_pids *readers, mt_pids *writers);

#endif
