/* Declares what the child_*.c files do for children.c. They do not decide to stop a task: they
 * return the reason, and children.c stops it. */
#ifndef MT_EXEC_CHILD_PARTS_H
#define MT_EXEC_CHILD_PARTS_H

#include "exec/children.h"

static inline int64_t mt_child_now_us(const struct mt_child *child) {
    return mt_loop_awake_us(child->owner->loop);
}

/* Fails the child unless it already has a bad outcome, and has it killed. Takes over `reason`. */
void mt_child_fail_output(struct mt_child *child, char *reason);
void mt_child_watch_output(struct mt_child *child);
void mt_child_read_output(struct mt_child *child, int fd);
/* Captures what its stdout and stderr hold now, and leaves them open. */
void mt_child_drain_output(struct mt_child *child);
/* Call this once the child's processes have gone. Returns whether a stray still holds a pipe. */
bool mt_child_close_pipes(struct mt_child *child);
void mt_child_capture_forwarded_files(struct mt_child *child);
/* Captures the end of the child's stdout and stderr files, which its next attempt will replace. */
void mt_child_capture_file_tails(struct mt_child *child);

/* These do nothing to a child whose stdin no client feeds. */
void mt_child_watch_input(struct mt_child *child);
void mt_child_close_input(struct mt_child *child);

struct mt_child *mt_child_of_session(const struct mt_children *children, pid_t session);
/* Assigns the orphans that the keeper has inherited to their children, and kills the strays, which
 * belong to none. An orphan that names no task goes to `heir`, unless that is NULL. */
void mt_children_adopt_orphans(struct mt_children *children, struct mt_child *heir);
/* Looks for strays when one may be there and enough time has passed. Returns when to call again. */
int64_t mt_children_kill_strays(struct mt_children *children);
void mt_children_forget_spared(struct mt_children *children, pid_t pid);
/* Lists the child's processes, each after its parent. The caller releases the list. */
mt_pids mt_child_processes(struct mt_child *child, struct mt_process_table *table);
void mt_child_signal(struct mt_child *child, int signal, struct mt_process_table *table);

/* For a child whose main process has exited, when `ending.look_at_us` is due. Sets `has_ended` once
 * nothing is left. Returns why its background processes must be stopped, for free(); or NULL. */
char *mt_child_follow_ending(struct mt_child *child);

/* Samples the children that are due. Returns one whose task is over its limit, or NULL. */
struct mt_child *mt_children_check_memory(struct mt_children *children, int64_t *used_bytes);
/* These two come just before the child's main process starts, and when it has been reaped. */
void mt_child_memory_begin(struct mt_child *child, bool asks_for_memory);
void mt_child_memory_note_exit(struct mt_child *child);
int64_t mt_child_peak_bytes(const struct mt_child *child);

#endif
