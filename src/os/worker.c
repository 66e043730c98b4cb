#include "os/worker.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/eventfd.h>

struct job {
    mt_job_fn *work, *done;
    void *context;
};

struct mt_worker {
    struct mt_loop *loop;
    int wakeup;
    pthread_t thread;
    pthread_mutex_t lock; /* guards the rest; only the loop changes jobs.count */
    pthread_cond_t changed;
    MT_VEC(struct job) jobs;
    size_t worked; /* jobs at the front that only await their `done` */
    bool is_closing;
};

static int add_thread_locals(struct dl_phdr_info *library, size_t size, void *bytes) {
    (void)size;
    for (size_t i = 0; i < library->dlpi_phnum; i++)
        if (library->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)bytes += library->dlpi_phdr[i].p_memsz;
    return 0;
}

int mt_thread_try(pthread_t *thread, void *(*run)(void *), void *context, size_t stack_bytes) {
    /* glibc takes the libraries' thread-local variables, which can be large, out of the stack. */
    dl_iterate_phdr(add_thread_locals, &stack_bytes);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    int failure = pthread_create(thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return failure;
}

pthread_t mt_thread_start(void *(*run)(void *), void *context, size_t stack_bytes) {
    pthread_t thread;
    int failure = mt_thread_try(&thread, run, context, stack_bytes);
    if (failure)
        mt_exhausted("start a thread", failure);
    return thread;
}

int mt_wakeup_open(void) {
    int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (fd < 0)
        mt_exhausted("open a descriptor", errno);
    return fd;
}

void mt_wakeup_send(int fd) {
    eventfd_write(fd, 1);
}

void mt_wakeup_clear(int fd) {
    eventfd_t count;
    eventfd_read(fd, &count);
}

static void *run_jobs(void *context) {
    struct mt_worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (!worker->is_closing) {
        if (worker->worked == worker->jobs.count) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        struct job job = worker->jobs.at[worker->worked];
        pthread_mutex_unlock(&worker->lock);
        job.work(job.context);
        pthread_mutex_lock(&worker->lock);
        worker->worked++;
        if (!worker->is_closing)
            mt_wakeup_send(worker->wakeup);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void on_worked(void *context, int fd) {
    struct mt_worker *worker = context;
    mt_wakeup_clear(fd);
    pthread_mutex_lock(&worker->lock);
    while (worker->worked > 0) {
        struct job job = worker->jobs.at[0];
        memmove(worker->jobs.at, worker->jobs.at + 1, --worker->jobs.count * sizeof job);
        worker->worked--;
        pthread_mutex_unlock(&worker->lock);
        job.done(job.context);
        pthread_mutex_lock(&worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
}

struct mt_worker *mt_worker_create(struct mt_loop *loop) {
    struct mt_worker *worker = mt_alloc(1, sizeof *worker);
    worker->loop = loop;
    worker->wakeup = mt_wakeup_open();
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    mt_loop_watch(loop, worker->wakeup, on_worked, worker);
    worker->thread = mt_thread_start(run_jobs, worker, MT_WORKER_STACK_BYTES);
    return worker;
}

void mt_worker_destroy(struct mt_worker *worker) {
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->is_closing = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    mt_loop_close(worker->loop, &worker->wakeup);
    if (!mt_worker_is_idle(worker))
        return;
    pthread_join(worker->thread, NULL);
    MT_RELEASE(worker->jobs);
    free(worker);
}

void mt_worker_submit(struct mt_worker *worker, mt_job_fn *work, mt_job_fn *done, void *context) {
    pthread_mutex_lock(&worker->lock);
    MT_PUSH(worker->jobs, (struct job){work, done, context});
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

bool mt_worker_is_idle(const struct mt_worker *worker) {
    return worker->jobs.count == 0;
}
