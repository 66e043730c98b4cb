/* Data that a task writes to a pipe or a file of its own, and that is appended to a shared file
 * once the task has succeeded: all of it or none, and in one piece. */
#ifndef MT_AGENTS_FORWARDS_H
#define MT_AGENTS_FORWARDS_H

#include "agents/expansion.h"
#include "os/loop.h"

#include <sys/types.h>

struct mt_forward {
    enum mt_forward_kind kind;
    char *source; /* a variable or a file */
    char *destination;
    int pipe[2], task_fd;
    struct mt_loop *loop;
    const char *spill_prefix;
    int file;    /* the first of the data: the source file, or what was spilled from `held` */
    mt_buf held; /* the rest */
    int failure; /* an errno, if data was lost */
    int target;
    off_t size_before; /* of the target while it is locked, else -1 */
};

typedef MT_VEC(struct mt_forward) mt_forwards;

enum mt_delivery { MT_DELIVERY_DONE, MT_DELIVERY_FAILED, MT_DELIVERY_MUST_WAIT };

/* Makes the pipes. Leaves nothing to release if it fails. */
bool mt_forwards_open(mt_forwards *forwards, const struct mt_expansion *expansion,
                      struct mt_error *error);
/* Once the task has started. Much data goes to a nameless file beside `spill_prefix`. */
void mt_forwards_watch(mt_forwards *forwards, struct mt_loop *loop, const char *spill_prefix);
/* Never waits for a lock: the caller tries again. */
enum mt_delivery mt_forwards_deliver(mt_forwards *forwards, struct mt_error *error);
/* However the task ended, so that its next attempt does not add to old data. */
void mt_forwards_remove_sources(const mt_forwards *forwards);
void mt_forwards_release(mt_forwards *forwards);

#endif
