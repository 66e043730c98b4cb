/* Data that a task writes to a pipe or a file of its own, for a shared file. The keeper captures it
 * like other output, and rank 0 appends it once the task has succeeded. */
#ifndef MT_AGENTS_FORWARDS_H
#define MT_AGENTS_FORWARDS_H

#include "base/error.h"
#include "model/expansion.h"

struct mt_forward {
    enum mt_forward_kind kind;
    char *source; /* a variable or a file */
    char *destination;
    int pipe[2], task_fd;
};

typedef MT_VEC(struct mt_forward) mt_forwards; /* in the order of the command's */

/* Makes the pipes. On failure errno has the cause, and `forwards` must still be released. */
bool mt_forwards_open(mt_forwards *forwards, const struct mt_expansion *expansion);
/* Leaves -1 in `*fd` if the task made no source file, which it need not. */
bool mt_forward_open_source(const struct mt_forward *forward, int *fd, struct mt_error *error);
/* So that the task's next attempt does not add to old data. */
void mt_forwards_remove_sources(const mt_forwards *forwards);
void mt_forwards_release(mt_forwards *forwards);

#endif
