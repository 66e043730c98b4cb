/* Lists processes and their descendants from /proc. Any of them may be gone a moment later. */
#ifndef MT_EXEC_PROCESS_TREE_H
#define MT_EXEC_PROCESS_TREE_H

#include "base/buf.h"
#include "base/map.h"
#include "base/units.h"

#include <sys/types.h>

typedef MT_VEC(pid_t) mt_pids;

bool mt_pids_contain(const mt_pids *pids, pid_t pid);

/* Replaces `content` with the file /proc/PID/NAME, which is empty for a process that is gone. */
const char *mt_process_read(mt_buf *content, pid_t pid, const char *name);
/* The numbers in a folder of /proc: processes, threads or descriptors. */
mt_pids mt_process_list_folder(const char *folder);

struct mt_process_status {
    char state; /* as ps shows it; 0 if the process is gone */
    pid_t parent;
    int64_t cpu_us;
    bool ignores_quit; /* as does a command that a shell started with & */
    bool is_forked;    /* it has run no program of its own, so it may share its parent's memory */
};

struct mt_process_status mt_process_status(pid_t pid);

struct mt_parentage {
    pid_t pid, parent;
};

/* One look at the process table. Zeroed to begin; it is read when first needed, and only where
 * the kernel cannot list a process's children by itself. */
struct mt_process_table {
    MT_VEC(struct mt_parentage) by_parent;
    struct mt_map left_out_sessions; /* of no interest, so not worth reading */
};

void mt_process_table_release(struct mt_process_table *table);
/* Appends the children of this process, the ended ones too. It needs no table. */
void mt_process_add_own_children(mt_pids *pids);
/* Extends the list by all descendants of those in it. Each comes after its parent. */
void mt_process_add_descendants(struct mt_process_table *table, mt_pids *pids);

/* False only if no process is in the session whose leader has been reaped. One system call. */
bool mt_session_may_live(pid_t session);

/* An Open MPI program run without mpirun starts a daemon, which exits just after it and removes
 * megabytes of temporary files. Such a daemon gets this long before it is killed. */
#define MT_MPI_DAEMON_GRACE_US (3 * MT_SECOND_US)
bool mt_process_is_mpi_daemon(pid_t pid);

/* A process can be stuck in the kernel. It is not waited for longer than this after SIGKILL. */
#define MT_KILL_TIMEOUT_US (5 * MT_SECOND_US)
/* For a subreaper that is about to exit: kills and reaps everything below it. */
void mt_process_kill_all_descendants(void);

#endif
