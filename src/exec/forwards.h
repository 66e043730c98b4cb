/* Handles forwards: data that a task writes to a pipe or a file of its own, meant for a shared
 * file. The keeper captures it like other output, and rank 0 appends it once the task succeeds. */
#ifndef MT_EXEC_FORWARDS_H
#define MT_EXEC_FORWARDS_H

#include "base/error.h"
#include "model/expansion.h"

struct mt_forward {
    enum mt_forward_kind kind;
    char *source; /* a variable or a file */
    char *destination;
    int pipe[2], task_fd;
    bool may_share_source; /* with other tasks, since its path does not hold the task's id */
};

typedef MT_VEC(struct mt_forward) mt_forwards; /* in the order of the command's */

/* Makes the pipes. On failure errno has the cause, and `forwards` must still be released. */
bool mt_forwards_open(mt_forwards *forwards, const struct mt_expansion *expansion);
/* Tasks that forward the same source file take turns, through locks in the file `lock_path`.
 * Returns false if another task has the turn. `*lock` starts at -1, and closing it ends the
 * turn. */
bool mt_forwards_take_turn(const mt_forwards *forwards, const char *start_dir,
                           const char *lock_path, int *lock);
/* Leaves -1 in `*fd` if the task made no source file, which it need not. */
bool mt_forward_open_source(const struct mt_forward *forward, int *fd, struct mt_error *error);
/* Removes the source files, so that the task's next attempt does not add to old data. */
void mt_forwards_remove_sources(const mt_forwards *forwards);
void mt_forwards_release(mt_forwards *forwards);

#endif
