/* A thread for work that may block (a slow disk, an MPI collective), so that the loop never does.
 * Jobs run one at a time, in the order given. */
#ifndef MT_OS_WORKER_H
#define MT_OS_WORKER_H

#include "os/loop.h"

#include <pthread.h>

typedef void mt_job_fn(void *context);

struct mt_worker;

/* Its thread starts at once, so that a later shortage of memory or processes cannot stop a run. */
struct mt_worker *mt_worker_create(struct mt_loop *loop);
/* A worker that is still busy is abandoned with its memory: its job may never return. */
void mt_worker_destroy(struct mt_worker *worker);

/* Runs `work` on the thread, then `done` on the loop. */
void mt_worker_submit(struct mt_worker *worker, mt_job_fn *work, mt_job_fn *done, void *context);
bool mt_worker_is_idle(const struct mt_worker *worker);

/* Stacks are sized by hand, because the default follows `ulimit -s` and counts against
 * `ulimit -v`. The first size is for threads that only wait and write. */
enum { MT_SMALL_STACK_BYTES = 256 << 10, MT_WORKER_STACK_BYTES = 1 << 20 };
/* Returns 0, or an errno. */
int mt_thread_try(pthread_t *thread, void *(*run)(void *), void *context, size_t stack_bytes);
/* Like mt_thread_try, but a failure ends the process with a message. */
pthread_t mt_thread_start(void *(*run)(void *), void *context, size_t stack_bytes);

/* An eventfd with which a thread wakes the loop. */
int mt_wakeup_open(void);
void mt_wakeup_send(int fd);
void mt_wakeup_clear(int fd);

#endif
