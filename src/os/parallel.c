#include "os/parallel.h"

#include "os/worker.h"

#include <stdatomic.h>

enum { MOST_THREADS = 16, LARGEST_SHARE = 64 };

struct job {
    void (*work)(void *context, size_t index);
    void *context;
    size_t count, share;
    atomic_size_t next;
};

static void *take_shares(void *context) {
    struct job *job = context;
    for (size_t first; (first = atomic_fetch_add(&job->next, job->share)) < job->count;)
        for (size_t index = first; index < MT_MIN(first + job->share, job->count); index++)
            job->work(job->context, index);
    return NULL;
}

void mt_in_parallel(size_t count, size_t per_thread, void (*work)(void *context, size_t index),
                    void *context) {
    size_t wanted = MT_MIN(count / per_thread, MOST_THREADS), started = 0;
    struct job job = {.work = work,
                      .context = context,
                      .count = count,
                      .share = MT_MIN(1 + count / MOST_THREADS / 4, LARGEST_SHARE)};
    pthread_t threads[MOST_THREADS];
    while (started + 1 < wanted &&
           mt_thread_try(&threads[started], take_shares, &job, MT_SMALL_STACK_BYTES) == 0)
        started++;
    take_shares(&job);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
