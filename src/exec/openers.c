#include "exec/openers.h"

#include "base/units.h"
#include "exec/process_budget.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SLOW_US (2 * MT_MILLISECOND_US)

enum {
    MOST_THREADS = 64,
    QUICK_TO_RECOVER = 16,
    THREAD_ROOM_BYTES = 256 << 20,
    SPARE_FDS = 256,
    FDS_PER_TASK = 5
};

struct mt_openers {
    struct mt_loop *loop;
    char *start_dir;
    mt_job_fn *on_opened;
    void *context;
    MT_VEC(struct mt_worker *) workers;
    struct mt_process_budget budget;
    size_t next_worker;
    long handed_out;             /* openings that went to a thread, and are not released yet */
    uint32_t quick_ones_due;     /* until the loop opens files itself again */
    pthread_rwlock_t umask_lock; /* threads share it while they open files */
};

struct mt_openers *mt_openers_create(struct mt_loop *loop, const char *start_dir,
                                     mt_job_fn *on_opened, void *context) {
    struct mt_openers *openers = mt_alloc(1, sizeof *openers);
    *openers = (struct mt_openers){.loop = loop,
                                   .start_dir = mt_strdup(start_dir),
                                   .on_opened = on_opened,
                                   .context = context};
    pthread_rwlock_init(&openers->umask_lock, NULL);
    return openers;
}

/* Without blocking, because a FIFO that nobody has opened must not stop every other task. */
static void open_input(struct mt_opening *opening) {
    const char *path = opening->input_path;
    opening->input = mt_open_fresh(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (opening->input >= 0 && fcntl(opening->input, F_SETFL, 0) == 0)
        return;
    opening->failure = errno;
    mt_error_set(&opening->error, "cannot read stdin from \"%s\": %s", path, strerror(errno));
}

static void open_files(struct mt_opening *opening) {
    int64_t began_us = mt_now_us();
    if (opening->input_path)
        open_input(opening);
    for (int stream = 0; stream < MT_STREAM_COUNT && opening->failure == 0; stream++) {
        const char *path = opening->paths[stream];
        struct mt_task_file *file = &opening->files[stream];
        struct stat status;
        if (!path)
            continue;
        if ((file->fd = mt_open_for_appending(path, opening->empties, &opening->error)) < 0) {
            opening->failure = errno;
        } else if (fstat(file->fd, &status) == 0 && S_ISREG(status.st_mode)) {
            file->path = mt_path_from(opening->openers->start_dir, path);
            file->size_before = status.st_size;
        }
    }
    opening->took_us = mt_now_us() - began_us;
}

static void finish(struct mt_opening *opening) {
    struct mt_openers *openers = opening->openers;
    opening->state = MT_OPENING_DONE;
    if (opening->took_us >= SLOW_US)
        openers->quick_ones_due = QUICK_TO_RECOVER;
    else if (openers->quick_ones_due > 0)
        openers->quick_ones_due--;
}

static void open_on_thread(void *context) {
    struct mt_opening *opening = context;
    pthread_rwlock_rdlock(&opening->openers->umask_lock);
    open_files(opening);
    pthread_rwlock_unlock(&opening->openers->umask_lock);
}

static void on_opened_by_thread(void *context) {
    struct mt_opening *opening = context;
    finish(opening);
    opening->openers->on_opened(opening->openers->context);
}

/* Files that threads open are held until their tasks start, and must leave those enough. */
static bool has_spare_descriptors(const struct mt_openers *openers) {
    int lowest = dup(STDIN_FILENO);
    bool has_spare = lowest >= 0 && lowest + FDS_PER_TASK * openers->handed_out + SPARE_FDS <
                                        sysconf(_SC_OPEN_MAX);
    mt_close(&lowest);
    return has_spare;
}

/* A thread that cannot start would end the keeper, so none is added near the user's limits. */
static struct mt_worker *choose_worker(struct mt_openers *openers) {
    if (!has_spare_descriptors(openers))
        return NULL;
    MT_EACH (worker, openers->workers)
        if (mt_worker_is_idle(*worker))
            return *worker;
    if (openers->workers.count < MOST_THREADS && mt_has_room_for(THREAD_ROOM_BYTES) &&
        mt_process_budget_take(&openers->budget, mt_loop_awake_us(openers->loop))) {
        MT_PUSH(openers->workers, mt_worker_create(openers->loop));
        return MT_LAST(openers->workers);
    }
    return openers->workers.count > 0
               ? openers->workers.at[openers->next_worker++ % openers->workers.count]
               : NULL;
}

void mt_opening_begin(struct mt_opening *opening, struct mt_openers *openers, bool may_use_thread) {
    opening->openers = openers;
    opening->input = -1;
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        opening->files[stream].fd = -1;
    if (!opening->input_path && !opening->paths[MT_STDOUT] && !opening->paths[MT_STDERR]) {
        opening->state = MT_OPENING_DONE;
        return;
    }
    struct mt_worker *worker =
        may_use_thread && openers->quick_ones_due > 0 ? choose_worker(openers) : NULL;
    if (worker) {
        opening->state = MT_OPENING_UNDER_WAY;
        opening->has_used_thread = true;
        openers->handed_out++;
        mt_worker_submit(worker, open_on_thread, on_opened_by_thread, opening);
    } else {
        open_files(opening);
        finish(opening);
    }
}

void mt_opening_release(struct mt_opening *opening) {
    MT_ASSERT(opening->state != MT_OPENING_UNDER_WAY);
    if (opening->state == MT_OPENING_UNBEGUN)
        return;
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++) {
        mt_close(&opening->files[stream].fd);
        free(opening->files[stream].path);
        free(opening->paths[stream]);
    }
    opening->openers->handed_out -= opening->has_used_thread;
    mt_close(&opening->input);
    free(opening->input_path);
    *opening = (struct mt_opening){0};
}

void mt_openers_pause(struct mt_openers *openers) {
    pthread_rwlock_wrlock(&openers->umask_lock);
}

void mt_openers_resume(struct mt_openers *openers) {
    pthread_rwlock_unlock(&openers->umask_lock);
}
