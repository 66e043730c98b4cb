/* Processes and their descendants, as /proc shows them. */
#ifndef MT_AGENTS_PROCESS_TREE_H
#define MT_AGENTS_PROCESS_TREE_H

#include "base/mem.h"
#include "base/units.h"

#include <sys/types.h>

typedef MT_VEC(pid_t) mt_pids;

struct mt_parentage {
    pid_t pid, parent;
};

/* One look at the process table. Zeroed to begin; it is read when first needed, and only where
 * the kernel cannot list a process's children by itself. */
struct mt_process_table {
    MT_VEC(struct mt_parentage) all;
};

void mt_process_table_release(struct mt_process_table *table);
void mt_process_add_children(struct mt_process_table *table, pid_t parent, mt_pids *pids);
/* Extends the list by all descendants of those in it. */
void mt_process_add_descendants(struct mt_process_table *table, mt_pids *pids);

/* Resident memory. The exact figure counts shared pages in proportion, and is slow to get. */
int64_t mt_process_memory_bytes(pid_t pid, bool exact);

/* An Open MPI program that runs by itself starts a daemon, which follows it within moments and
 * removes megabytes of temporary files as it goes. So such a daemon is given that long. */
#define MT_MPI_DAEMON_GRACE_US (3 * MT_SECOND_US)
bool mt_process_is_mpi_daemon(pid_t pid);

/* For a subreaper that is about to exit: kills and reaps everything below it. */
void mt_process_kill_all_descendants(void);

#endif
