#include "exec/saver.h"

#include "base/units.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Thousands of agents share one file system, so each syncs seldom unless somebody waits. */
#define LONGEST_WAIT_US (500 * MT_MILLISECOND_US)
#define IDLE_WAIT_US (5 * MT_MILLISECOND_US)

enum { MOST_OPEN_FILES = 128, REST_PER_SYNC = 3 };

typedef MT_VEC(struct mt_save) saves;

struct mt_saver {
    struct mt_loop *loop;
    struct mt_worker *worker;
    const struct mt_output_file *output;
    struct mt_saver_handlers handlers;
    saves waiting;
    size_t open_files;
    bool is_urgent;
    int64_t first_added_us, last_added_us, began_us, rested_at_us;

    /* The worker thread owns the fields below while it works. */
    saves syncing;
    int output_fd, output_failure;
    bool has_synced_folder;
};

struct mt_saver *mt_saver_create(struct mt_loop *loop, const struct mt_output_file *output,
                                 struct mt_saver_handlers handlers) {
    struct mt_saver *saver = mt_alloc(1, sizeof *saver);
    *saver = (struct mt_saver){
        .loop = loop, .worker = mt_worker_create(loop), .output = output, .handlers = handlers};
    return saver;
}

void mt_saver_add(struct mt_saver *saver, const struct mt_result *result,
                  struct mt_spawned *process, bool is_urgent) {
    struct mt_save save = {.result = *result};
    save.result.reason = result->reason ? mt_strdup(result->reason) : NULL;
    mt_buf stamps = {0};
    mt_buf_add(&stamps, result->stamps.at, result->stamps.left);
    save.result.stamps.at = stamps.at;
    save.result.reply = (struct mt_reader){0};
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++) {
        save.files[stream] = process->files[stream];
        process->files[stream] = (struct mt_task_file){.fd = -1};
        saver->open_files += save.files[stream].fd >= 0;
    }
    saver->last_added_us = mt_loop_awake_us(saver->loop);
    if (saver->waiting.count == 0)
        saver->first_added_us = saver->last_added_us;
    MT_PUSH(saver->waiting, save);
    saver->is_urgent |= is_urgent || saver->open_files >= MOST_OPEN_FILES;
}

void mt_saver_hurry(struct mt_saver *saver) {
    saver->is_urgent = saver->waiting.count > 0;
}

bool mt_saver_is_idle(const struct mt_saver *saver) {
    return saver->waiting.count == 0 && saver->syncing.count == 0;
}

static char *describe_failure(const char *path, int cause) {
    return mt_format("its output could not be saved in %s: %s", path, strerror(cause));
}

static void sync_own_file(struct mt_save *save, struct mt_task_file *file) {
    int cause = mt_sync_file(file->fd) ? 0 : errno;
    if (close(file->fd) != 0 && cause == 0)
        cause = errno;
    if (cause != 0 && !save->failure)
        save->failure = describe_failure(file->path, cause);
}

static void sync_all(void *context) {
    struct mt_saver *saver = context;
    /* All writing is set going first, so that the syncs wait together rather than in turn. */
    MT_EACH (save, saver->syncing)
        for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
            if (save->files[stream].fd >= 0)
                sync_file_range(save->files[stream].fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    MT_EACH (save, saver->syncing)
        for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
            if (save->files[stream].fd >= 0)
                sync_own_file(save, &save->files[stream]);
    if (saver->output_fd < 0)
        return;
    if (!mt_sync_file(saver->output_fd) || !mt_is_file_at(saver->output_fd, saver->output->path))
        saver->output_failure = errno;
    if (!saver->has_synced_folder)
        mt_sync_parent_folder(saver->output->path);
    saver->has_synced_folder = true;
}

static void fail_all(saves *all, const char *why) {
    MT_EACH (save, *all)
        if (!save->failure && save->result.output_bytes > 0)
            save->failure = mt_strdup(why);
}

static void on_synced(void *context) {
    struct mt_saver *saver = context;
    /* The kernel reports an error once, and does not say which of the writes so far it hit. */
    if (saver->output_failure != 0) {
        char *why = describe_failure(saver->output->path, saver->output_failure);
        fail_all(&saver->syncing, why);
        fail_all(&saver->waiting, why);
        saver->handlers.on_capture_lost(saver->handlers.context, why);
        saver->output_failure = 0;
        free(why);
    }
    MT_EACH (save, saver->syncing) {
        saver->handlers.on_saved(saver->handlers.context, save);
        for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
            free(save->files[stream].path);
        free((char *)save->result.reason);
        free((void *)save->result.stamps.at);
        free(save->failure);
    }
    saver->syncing.count = 0;
    int64_t now_us = mt_loop_awake_us(saver->loop);
    saver->rested_at_us = now_us + (now_us - saver->began_us) * REST_PER_SYNC;
}

static int64_t due_us(const struct mt_saver *saver, bool tasks_are_running) {
    int64_t latest_us = saver->first_added_us + LONGEST_WAIT_US;
    if (!saver->is_urgent)
        return tasks_are_running ? latest_us
                                 : MT_MIN(latest_us, saver->last_added_us + IDLE_WAIT_US);
    bool may_rest = tasks_are_running && saver->open_files < MOST_OPEN_FILES;
    return may_rest ? MT_MIN(latest_us, saver->rested_at_us) : 0;
}

int64_t mt_saver_step(struct mt_saver *saver, bool tasks_are_running) {
    if (saver->waiting.count == 0 || saver->syncing.count > 0)
        return MT_NEVER;
    int64_t now_us = mt_loop_awake_us(saver->loop);
    if (now_us < due_us(saver, tasks_are_running))
        return due_us(saver, tasks_are_running);
    saves empty = saver->syncing;
    saver->syncing = saver->waiting;
    saver->waiting = empty;
    saver->open_files = 0;
    saver->is_urgent = false;
    saver->began_us = now_us;
    saver->output_fd = saver->output->fd;
    mt_worker_submit(saver->worker, sync_all, on_synced, saver);
    return MT_NEVER;
}
