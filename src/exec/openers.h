/* Opens a task's stdin, stdout and stderr files. On a busy file server an open takes tens of
 * milliseconds, and the keeper starts one task after another. So while opening is slow, threads do
 * it. */
#ifndef MT_EXEC_OPENERS_H
#define MT_EXEC_OPENERS_H

#include "base/error.h"
#include "os/worker.h"
#include "rundir/output.h"

#include <sys/types.h>

/* A regular file to which a task writes by itself. It stays open to be synced. */
struct mt_task_file {
    int fd;     /* -1: none */
    char *path; /* NULL for a file of another kind */
    off_t size_before;
};

/* A zeroed opening has not begun. */
struct mt_opening {
    enum { MT_OPENING_UNBEGUN, MT_OPENING_UNDER_WAY, MT_OPENING_DONE } state;
    struct mt_openers *openers;
    char *input_path, *paths[MT_STREAM_COUNT]; /* owned; NULL for a stream that needs no file */
    bool empties, has_used_thread;
    int input;
    struct mt_task_file files[MT_STREAM_COUNT];
    int failure; /* an errno, or 0 */
    struct mt_error error;
    int64_t took_us;
};

struct mt_openers;

/* They last as long as the process. `on_opened` follows each opening that a thread has done. */
struct mt_openers *mt_openers_create(struct mt_loop *loop, const char *start_dir,
                                     mt_job_fn *on_opened, void *context);
/* Set the paths and `empties` first. The opening must stay where it is while it is under way. */
void mt_opening_begin(struct mt_opening *opening, struct mt_openers *openers, bool may_use_thread);
/* Closes the files that are still in it, and leaves it unbegun. */
void mt_opening_release(struct mt_opening *opening);

/* Between these two calls no thread opens a file, so the umask, which all share, may change. */
void mt_openers_pause(struct mt_openers *openers);
void mt_openers_resume(struct mt_openers *openers);

#endif
