#include "rank0/recorder.h"

#include "base/units.h"
#include "os/files.h"
#include "os/worker.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <stdatomic.h>

#define WRITE_INTERVAL_US (20 * MT_MILLISECOND_US)
#define SYNC_INTERVAL_US (500 * MT_MILLISECOND_US)
#define RENEW_INTERVAL_US MT_SECOND_US
#define CONGESTED_BYTES ((size_t)16 << 20)

/* Writing, syncing and renewing the lock have a thread each, so a slow sync delays no other. */
struct chore {
    struct mt_worker *worker;
    int64_t due_us;
    int failure;
};

struct mt_recorder {
    char *path;
    const char *run_dir;
    int journal, lock;
    mt_buf pending, writing;
    struct chore writer, syncer, renewer;
    uint64_t handed_over, written, syncing, synced; /* in bytes since the start */
    uint64_t hurried;
    int failure;
    bool is_closing;
    atomic_bool guards_lock, has_lost_lock;
    int64_t renewing_since_us, held_until_us;
};

struct mt_recorder *mt_recorder_create(struct mt_loop *loop, const char *run_dir, int journal,
                                       int lock) {
    struct mt_recorder *recorder = mt_alloc(1, sizeof *recorder);
    *recorder = (struct mt_recorder){.path = mt_run_dir_journal(run_dir),
                                     .run_dir = run_dir,
                                     .journal = journal,
                                     .lock = lock,
                                     .writer.worker = mt_worker_create(loop),
                                     .syncer.worker = mt_worker_create(loop),
                                     .renewer.worker = mt_worker_create(loop)};
    return recorder;
}

void mt_recorder_destroy(struct mt_recorder *recorder) {
    if (!recorder)
        return;
    mt_worker_destroy(recorder->writer.worker);
    mt_worker_destroy(recorder->syncer.worker);
    mt_worker_destroy(recorder->renewer.worker);
    mt_close(&recorder->journal);
    MT_RELEASE(recorder->pending);
    MT_RELEASE(recorder->writing);
    free(recorder->path);
    free(recorder);
}

mt_buf *mt_recorder_buffer(struct mt_recorder *recorder) {
    return &recorder->pending;
}

uint64_t mt_recorder_mark(struct mt_recorder *recorder) {
    return recorder->hurried = recorder->handed_over + recorder->pending.count;
}

uint64_t mt_recorder_position(const struct mt_recorder *recorder) {
    return recorder->handed_over + recorder->pending.count;
}

void mt_recorder_guard_lock(struct mt_recorder *recorder) {
    recorder->guards_lock = true;
}

bool mt_recorder_holds_lock(const struct mt_recorder *recorder, int64_t now_us) {
    return !recorder->guards_lock || (now_us < recorder->held_until_us && !recorder->has_lost_lock);
}

bool mt_recorder_has_lost_lock(const struct mt_recorder *recorder) {
    return recorder->has_lost_lock;
}

static void check_lock(struct mt_recorder *recorder) {
    if (recorder->guards_lock && !mt_run_dir_holds_lock(recorder->run_dir, recorder->lock))
        recorder->has_lost_lock = true;
}

bool mt_recorder_has_synced(const struct mt_recorder *recorder, uint64_t mark) {
    return recorder->synced >= mark;
}

bool mt_recorder_is_congested(const struct mt_recorder *recorder) {
    return recorder->pending.count > CONGESTED_BYTES;
}

int mt_recorder_failure(const struct mt_recorder *recorder) {
    return recorder->failure;
}

static void write_journal(void *context) {
    struct mt_recorder *recorder = context;
    if (!mt_write_all(recorder->journal, recorder->writing.at, recorder->writing.count))
        recorder->writer.failure = errno;
}

static void on_written(void *context) {
    struct mt_recorder *recorder = context;
    recorder->failure = recorder->failure ? recorder->failure : recorder->writer.failure;
    recorder->written = recorder->handed_over;
    recorder->writing.count = 0;
}

static void sync_journal(void *context) {
    struct mt_recorder *recorder = context;
    /* Writes to a file that has been removed succeed, and record nothing. */
    if (!mt_sync_file(recorder->journal) || !mt_is_file_at(recorder->journal, recorder->path))
        recorder->syncer.failure = errno;
    check_lock(recorder);
}

static void on_synced(void *context) {
    struct mt_recorder *recorder = context;
    recorder->failure = recorder->failure ? recorder->failure : recorder->syncer.failure;
    if (!recorder->has_lost_lock)
        recorder->synced = recorder->syncing;
}

/* A run that was frozen for long may find that another has taken over and written a new journal. */
static void renew_lock(void *context) {
    struct mt_recorder *recorder = context;
    if (mt_is_file_at(recorder->journal, recorder->path))
        mt_run_dir_renew_lock(recorder->lock);
    else
        recorder->renewer.failure = errno;
    check_lock(recorder);
}

static void on_renewed(void *context) {
    struct mt_recorder *recorder = context;
    recorder->failure = recorder->failure ? recorder->failure : recorder->renewer.failure;
    recorder->held_until_us = recorder->renewing_since_us + MT_LOCK_HOLD_US;
}

/* Whether a wanted chore should start now. If it should later, `*wake_us` is lowered. */
static bool is_due(struct chore *chore, bool is_urgent, int64_t interval_us, int64_t now_us,
                   int64_t *wake_us) {
    if (!mt_worker_is_idle(chore->worker))
        return false;
    if (!is_urgent && now_us < chore->due_us) {
        *wake_us = MT_MIN(*wake_us, chore->due_us);
        return false;
    }
    chore->due_us = mt_next_multiple_us(now_us, interval_us);
    return true;
}

int64_t mt_recorder_step(struct mt_recorder *recorder, int64_t now_us) {
    int64_t wake_us = MT_NEVER;
    if (!recorder->is_closing &&
        is_due(&recorder->renewer, false, RENEW_INTERVAL_US, now_us, &wake_us)) {
        recorder->renewing_since_us = now_us;
        mt_worker_submit(recorder->renewer.worker, renew_lock, on_renewed, recorder);
    }
    /* After a failure nothing is written: a result could appear without those it depends on. */
    if (recorder->failure) {
        recorder->pending.count = 0;
        return wake_us;
    }
    if (recorder->pending.count > 0 && mt_recorder_holds_lock(recorder, now_us) &&
        is_due(&recorder->writer, recorder->hurried > recorder->handed_over, WRITE_INTERVAL_US,
               now_us, &wake_us)) {
        mt_buf empty = recorder->writing;
        recorder->writing = recorder->pending;
        recorder->pending = empty;
        recorder->handed_over += recorder->writing.count;
        mt_worker_submit(recorder->writer.worker, write_journal, on_written, recorder);
    }
    if (recorder->written > recorder->synced &&
        is_due(&recorder->syncer, recorder->hurried > recorder->synced, SYNC_INTERVAL_US, now_us,
               &wake_us)) {
        recorder->syncing = recorder->written;
        mt_worker_submit(recorder->syncer.worker, sync_journal, on_synced, recorder);
    }
    return wake_us;
}

bool mt_recorder_close(struct mt_recorder *recorder) {
    recorder->is_closing = true;
    return mt_worker_is_idle(recorder->writer.worker) &&
           mt_worker_is_idle(recorder->syncer.worker) &&
           mt_worker_is_idle(recorder->renewer.worker);
}
