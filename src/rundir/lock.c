/* Implements the lock that keeps a second run out and shows whether a run is live. `launch` holds
 * another of the same kind, to show that it is there to restart the run.
 *
 * A file lock alone is not enough. Some file systems have none, and an NFS 3 server keeps the lock
 * of a host that has died. So the holder also writes the time into the file every second. A holder
 * on another host that has stopped doing so is dead, unless its job is suspended. If its file lock
 * stays, the next run puts a new file in the place of the locked one.
 *
 * Each job that has joined the run holds such a lock too. While one of them lives the run is live,
 * since that job will take it over. */
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "os/files.h"
#include "os/worker.h"
#include "rundir/invitations.h"
#include "rundir/run_dir.h"
#include "site/suspension.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LOCK_TEXT_BYTES = 128 };
#define RUN_LOCK "lock"
#define LAUNCH_LOCK "launch.lock"
#define STARTING "starting"
#define LOCK_WATCH_US (4 * MT_SECOND_US)
#define LOCK_STALE_US (10 * MT_SECOND_US)
/* This is longer than the 90 s after which NFS 4 frees a silent host's locks by itself. */
#define LOCK_ABANDONED_US (120 * MT_SECOND_US)

/* A live run's lock file reads "mtsched TIME PID HOST STAGE JOB". It is emptied at the end. */
struct holder {
    bool is_named, is_locked, is_local, locks_work, is_starting;
    long long renewed_us, pid, job;
    char host[LOCK_TEXT_BYTES];
};

static void own_host_name(char *name, size_t size) {
    memset(name, 0, size);
    gethostname(name, size - 1);
}

static int open_lock(const char *run_dir, const char *name, int flags) {
    char *path = mt_format("%s/%s", run_dir, name);
    int fd = flags & O_CREAT ? mt_run_dir_create_file(run_dir, path, flags)
                             : mt_open_fresh(path, flags | O_CLOEXEC | O_NOFOLLOW);
    int cause = errno;
    free(path);
    errno = cause;
    return fd;
}

/* Opens the file anew each time, which is what makes NFS show changes. */
static struct holder read_holder(const char *run_dir, const char *name) {
    struct holder holder = {0};
    char text[LOCK_TEXT_BYTES + 1] = {0}, own_host[65];
    int fd = open_lock(run_dir, name, O_RDONLY);
    if (fd < 0)
        return holder;
    struct flock probe = {.l_type = F_WRLCK};
    holder.locks_work = fcntl(fd, F_GETLK, &probe) == 0;
    holder.is_locked = holder.locks_work && probe.l_type != F_UNLCK;
    holder.is_named = read(fd, text, LOCK_TEXT_BYTES) > 0 && strncmp(text, "mtsched ", 8) == 0;
    close(fd);
    char *rest = text + 8;
    holder.renewed_us = strtoll(rest, &rest, 10);
    holder.pid = strtoll(rest, &rest, 10);
    char stage[sizeof STARTING] = "";
    int length = 0;
    sscanf(rest, "%127s %8s%n", holder.host, stage, &length);
    holder.job = strtoll(rest + length, NULL, 10);
    holder.is_starting = strcmp(stage, STARTING) == 0;
    own_host_name(own_host, sizeof own_host);
    holder.is_local = strcmp(holder.host, own_host) == 0;
    return holder;
}

/* Whether only renewals can show that the holder lives, as when it is on another host. That also
 * applies to a lock that this host took before it was rebooted. */
static bool is_out_of_reach(const struct holder *holder) {
    if (!holder->is_named || !holder->is_local || !holder->locks_work)
        return holder->is_named;
    return holder->is_locked && kill((pid_t)holder->pid, 0) != 0 && errno == ESRCH;
}

static int64_t silence_us(const struct holder *holder) {
    return mt_wall_clock_us() - holder->renewed_us;
}

static bool is_live(const struct holder *holder) {
    if (!is_out_of_reach(holder))
        return holder->is_locked;
    return silence_us(holder) < (holder->is_locked ? LOCK_ABANDONED_US : LOCK_STALE_US) ||
           mt_job_is_suspended(holder->job);
}

/* Returns whether any lives. If `tidies`, it removes the locks of dead ones. */
static bool find_members(const char *run_dir, bool tidies) {
    mt_tokens tokens = {0};
    mt_join_files_list(run_dir, "member", &tokens);
    bool has_members = false;
    MT_EACH (token, tokens) {
        char *name = mt_join_file_name(*token, "member");
        struct holder member = read_holder(run_dir, name);
        member.job = 0; /* a suspended job takes nothing over */
        if (is_live(&member))
            has_members = true;
        else if (tidies && member.is_named)
            mt_join_file_remove(run_dir, *token, "member");
        free(name);
    }
    MT_RELEASE(tokens);
    return has_members;
}

bool mt_run_dir_has_members(const char *run_dir) {
    return find_members(run_dir, true);
}

bool mt_run_dir_is_live(const char *run_dir) {
    struct holder holder = read_holder(run_dir, RUN_LOCK);
    return is_live(&holder) || find_members(run_dir, false);
}

bool mt_run_dir_is_starting(const char *run_dir) {
    struct holder holder = read_holder(run_dir, RUN_LOCK);
    return is_live(&holder) ? holder.is_starting : find_members(run_dir, false);
}

struct mt_lock_view mt_run_dir_view_lock(const char *run_dir) {
    struct holder holder = read_holder(run_dir, RUN_LOCK);
    struct mt_lock_view view = {.is_live = is_live(&holder),
                                .is_starting = holder.is_starting,
                                .is_out_of_reach = is_out_of_reach(&holder),
                                .renewed_us = holder.renewed_us};
    if (holder.is_named)
        view.holder = mt_hash_pair(mt_hash_text(holder.host), (uint64_t)holder.pid) | 1;
    snprintf(view.host, sizeof view.host, "%.64s", holder.host);
    return view;
}

int64_t mt_run_dir_last_renewal(const char *run_dir) {
    return read_holder(run_dir, RUN_LOCK).renewed_us;
}

bool mt_run_dir_is_launched(const char *run_dir) {
    struct holder holder = read_holder(run_dir, LAUNCH_LOCK);
    return is_live(&holder);
}

static void sign(int lock, const char *stage) {
    char host[65], text[LOCK_TEXT_BYTES];
    own_host_name(host, sizeof host);
    int length = snprintf(text, sizeof text, "mtsched %lld %d %-64s %-8s %-10lld\n",
                          (long long)mt_wall_clock_us(), getpid(), host, stage,
                          (long long)mt_suspendable_job());
    /* A full disk shows in the journal's writes, with a better message. */
    if (pwrite(lock, text, (size_t)length, 0) == length)
        sync_file_range(lock, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void mt_run_dir_renew_lock(int lock) {
    sign(lock, "running");
}

struct mt_lock_renewer {
    pthread_t thread;
    int lock, wakeup;
};

static void *keep_renewing(void *context) {
    const struct mt_lock_renewer *renewer = context;
    while (poll(&(struct pollfd){.fd = renewer->wakeup, .events = POLLIN}, 1, 1000) <= 0)
        sign(renewer->lock, STARTING);
    return NULL;
}

struct mt_lock_renewer *mt_lock_renewer_start(int lock) {
    struct mt_lock_renewer *renewer = mt_alloc(1, sizeof *renewer);
    renewer->lock = lock;
    renewer->wakeup = mt_wakeup_open();
    renewer->thread = mt_thread_start(keep_renewing, renewer, MT_SMALL_STACK_BYTES);
    return renewer;
}

void mt_lock_renewer_stop(struct mt_lock_renewer *renewer) {
    if (!renewer)
        return;
    mt_wakeup_send(renewer->wakeup);
    pthread_join(renewer->thread, NULL);
    close(renewer->wakeup);
    free(renewer);
}

/* Watches for a change rather than trust that two hosts' clocks agree. */
static bool is_being_renewed(const char *run_dir, const struct holder *holder, int64_t watch_us) {
    for (int64_t until_us = mt_now_us() + watch_us; mt_now_us() < until_us;) {
        usleep(100 * MT_MILLISECOND_US);
        struct holder later = read_holder(run_dir, RUN_LOCK);
        if (later.renewed_us != holder->renewed_us || later.is_locked != holder->is_locked)
            return later.is_named && later.renewed_us != holder->renewed_us;
    }
    return false;
}

/* Watches a holder that is out of reach, and returns whether it shows a sign of life. */
static bool proves_to_live(const char *run_dir, const struct holder *holder) {
    if (is_being_renewed(run_dir, holder, LOCK_WATCH_US) || mt_job_is_suspended(holder->job))
        return true;
    int64_t left_us = LOCK_ABANDONED_US - MT_MAX(silence_us(holder), LOCK_WATCH_US);
    if (left_us <= 0 || !read_holder(run_dir, RUN_LOCK).is_locked)
        return false;
    mt_say("the run that has locked %s (process %lld on %s) shows no sign of life; taking over "
           "in %s unless it does",
           run_dir, holder->pid, holder->host, mt_show_duration(left_us).text);
    return is_being_renewed(run_dir, holder, left_us);
}

/* Also returns true where the file system has no locks. */
static bool try_lock(int fd) {
    return fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 ||
           (errno != EACCES && errno != EAGAIN);
}

/* Replaces a dead holder's lock file, and returns the new lock or -1. If several runs try at once,
 * the lock on the draft file admits one, and a later one finds that the holder has changed. */
static int replace_lock(const char *run_dir, const char *name, const struct holder *dead) {
    char *path = mt_format("%s/%s", run_dir, name), *draft = mt_format("%s.new", path);
    int fd = mt_run_dir_create_file(run_dir, draft, O_RDWR);
    bool is_replaced = false;
    if (fd >= 0 && try_lock(fd)) {
        sign(fd, STARTING);
        is_replaced = mt_is_file_at(fd, draft) &&
                      read_holder(run_dir, name).renewed_us == dead->renewed_us &&
                      rename(draft, path) == 0;
        if (!is_replaced)
            unlink(draft);
    }
    if (!is_replaced)
        mt_close(&fd);
    free(draft);
    free(path);
    return fd;
}

/* Returns `fd` or its replacement, locked and signed; or closes it and returns -1. */
static int take_lock(const char *run_dir, const char *name, int fd, const struct holder *dead) {
    if (try_lock(fd)) {
        sign(fd, STARTING);
        return fd;
    }
    close(fd);
    return dead && dead->is_locked ? replace_lock(run_dir, name, dead) : -1;
}

/* An earlier start's dead hosts may still hold locks on forwards.lock, so the file is removed. */
static void remove_forwards_lock(const char *run_dir) {
    char *path = mt_format("%s/forwards.lock", run_dir);
    unlink(path);
    free(path);
}

int mt_run_dir_lock(const char *run_dir, struct mt_error *error) {
    struct holder holder = read_holder(run_dir, RUN_LOCK);
    bool is_remote = is_out_of_reach(&holder);
    if (!is_live(&holder) && mt_run_dir_has_members(run_dir)) {
        mt_error_set(error,
                     "%s is in use by a live run, which another job is taking over; add --join, or "
                     "choose another --run-dir",
                     run_dir);
        return -1;
    }
    if (!is_remote || !proves_to_live(run_dir, &holder)) {
        int fd = mt_run_dir_make(run_dir) ? open_lock(run_dir, RUN_LOCK, O_RDWR) : -1;
        if (fd < 0) {
            mt_error_set(error, "cannot use %s as the run directory: %s", run_dir, strerror(errno));
            return -1;
        }
        if ((fd = take_lock(run_dir, RUN_LOCK, fd, is_remote ? &holder : NULL)) >= 0) {
            remove_forwards_lock(run_dir);
            return fd;
        }
    }
    holder = read_holder(run_dir, RUN_LOCK);
    mt_error_set(
        error,
        "%s is in use by a live run (process %lld on %s); stop it, or choose another --run-dir, "
        "or add --join",
        run_dir, holder.pid, holder.host);
    return -1;
}

/* Without file locks, all who found the lock free have signed it within a second. The last wins. */
static bool has_won(const char *run_dir, int fd) {
    sleep(1);
    struct holder holder = read_holder(run_dir, RUN_LOCK);
    return holder.is_local && holder.pid == getpid() && mt_run_dir_holds_lock(run_dir, fd);
}

int mt_run_dir_take_lock(const char *run_dir, const struct mt_lock_view *seen,
                         struct mt_error *error) {
    int fd = mt_run_dir_make(run_dir) ? open_lock(run_dir, RUN_LOCK, O_RDWR) : -1;
    if (fd < 0) {
        mt_error_set(error, "cannot use %s as the run directory: %s", run_dir, strerror(errno));
        return -1;
    }
    struct holder holder = read_holder(run_dir, RUN_LOCK);
    bool may_live = seen->is_live || seen->is_out_of_reach;
    if (holder.renewed_us != seen->renewed_us || may_live) {
        mt_close(&fd);
        fd = holder.renewed_us == seen->renewed_us ? replace_lock(run_dir, RUN_LOCK, &holder) : -1;
    } else {
        fd = take_lock(run_dir, RUN_LOCK, fd, NULL);
    }
    if (fd >= 0 && !holder.locks_work && !has_won(run_dir, fd))
        mt_close(&fd);
    if (fd < 0)
        return -1;
    /* The old holder may have renewed the lock just before it was replaced. */
    struct mt_lock_renewer *renewer = mt_lock_renewer_start(fd);
    if (may_live)
        usleep(MT_LOCK_HOLD_US);
    mt_lock_renewer_stop(renewer);
    remove_forwards_lock(run_dir);
    return fd;
}

bool mt_run_dir_holds_lock(const char *run_dir, int lock) {
    char *path = mt_run_dir_lock_file(run_dir);
    mt_refresh_path(path);
    bool holds = mt_is_file_at(lock, path);
    free(path);
    return holds;
}

void mt_run_dir_unlock(int *lock) {
    if (*lock >= 0 && ftruncate(*lock, 0) != 0)
        errno = 0; /* the next run then waits for the lock to go stale */
    mt_close(lock);
}

struct mt_lock_renewer *mt_run_dir_mark(const char *run_dir, const char *name) {
    struct holder holder = read_holder(run_dir, name);
    int fd = open_lock(run_dir, name, O_RDWR | O_CREAT);
    if (fd >= 0)
        fd = take_lock(run_dir, name, fd, is_live(&holder) ? NULL : &holder);
    return fd >= 0 ? mt_lock_renewer_start(fd) : NULL;
}

struct mt_lock_renewer *mt_run_dir_mark_launched(const char *run_dir) {
    return mt_run_dir_mark(run_dir, LAUNCH_LOCK);
}

void mt_run_dir_unmark_launched(struct mt_lock_renewer **mark) {
    int lock = *mark ? (*mark)->lock : -1;
    mt_lock_renewer_stop(*mark);
    mt_run_dir_unlock(&lock);
    *mark = NULL;
}
