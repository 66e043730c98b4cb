#include "journal/run_dir.h"

#include "base/units.h"
#include "journal/records.h"
#include "os/files.h"
#include "os/loop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_TEXT_BYTES = 128, SPILL_BYTES = 1 << 18 };
#define LOCK_WATCH_US (4 * MT_SECOND_US)
#define LOCK_STALE_US (10 * MT_SECOND_US)

char *mt_run_dir_default(const char *job_file) {
    const char *slash = strrchr(job_file, '/');
    const char *name = slash ? slash + 1 : job_file;
    const char *dot = strrchr(name, '.');
    return mt_format("%.*s.run", (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)),
                     name);
}

char *mt_run_dir_journal(const char *run_dir) {
    return mt_format("%s/journal", run_dir);
}

char *mt_run_dir_output(const char *run_dir, uint32_t session, uint32_t rank) {
    return mt_format("%s/output/%u-%u.out", run_dir, session, rank);
}

char *mt_run_dir_task(const char *run_dir, uint32_t session, uint32_t task, uint32_t attempt) {
    return mt_format("%s/tasks/%u-%u-%u", run_dir, session, task, attempt);
}

/* The lock file of a live run reads "mtsched TIME PID HOST"; a run that ends empties it. */
struct holder {
    bool is_named, is_locked, is_local, locks_work;
    long long renewed_us, pid;
    char host[LOCK_TEXT_BYTES];
};

static void own_host_name(char *name, size_t size) {
    memset(name, 0, size);
    gethostname(name, size - 1);
}

static int open_lock(const char *run_dir, int flags) {
    char *path = mt_format("%s/lock", run_dir);
    int fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0644);
    int cause = errno;
    free(path);
    errno = cause;
    return fd;
}

/* Opens the file anew each time, which is what makes NFS show changes. */
static struct holder read_holder(const char *run_dir) {
    struct holder holder = {0};
    char text[LOCK_TEXT_BYTES + 1] = {0}, own_host[65];
    int fd = open_lock(run_dir, O_RDONLY);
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
    sscanf(rest, "%127s", holder.host);
    own_host_name(own_host, sizeof own_host);
    holder.is_local = strcmp(holder.host, own_host) == 0;
    return holder;
}

/* Whether only its renewals can tell if the holder lives. */
static bool is_out_of_reach(const struct holder *holder) {
    return holder->is_named && !holder->is_locked && !(holder->is_local && holder->locks_work);
}

bool mt_run_dir_is_live(const char *run_dir) {
    struct holder holder = read_holder(run_dir);
    return holder.is_locked ||
           (is_out_of_reach(&holder) && holder.renewed_us > mt_wall_clock_us() - LOCK_STALE_US);
}

/* Watches for a change rather than trust that two hosts' clocks agree. */
static bool is_being_renewed(const char *run_dir, const struct holder *holder) {
    for (int64_t until_us = mt_now_us() + LOCK_WATCH_US; mt_now_us() < until_us;) {
        usleep(100 * MT_MILLISECOND_US);
        struct holder later = read_holder(run_dir);
        if (later.renewed_us != holder->renewed_us)
            return later.is_named;
    }
    return false;
}

int mt_run_dir_lock(const char *run_dir, struct mt_error *error) {
    struct holder holder = read_holder(run_dir);
    bool is_taken = is_out_of_reach(&holder) && is_being_renewed(run_dir, &holder);
    int fd = mt_make_folders(run_dir) ? open_lock(run_dir, O_RDWR | O_CREAT) : -1;
    if (fd < 0) {
        mt_error_set(error, "cannot use %s as the run directory: %s", run_dir, strerror(errno));
        return -1;
    }
    if (!is_taken && fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
        is_taken = errno == EACCES || errno == EAGAIN;
    if (!is_taken) {
        mt_run_dir_renew_lock(fd);
        return fd;
    }
    close(fd);
    holder = read_holder(run_dir);
    mt_error_set(
        error,
        "%s is in use by a live run (process %lld on %s); stop it, or choose another --run-dir",
        run_dir, holder.pid, holder.host);
    return -1;
}

void mt_run_dir_renew_lock(int lock) {
    char host[65], text[LOCK_TEXT_BYTES];
    own_host_name(host, sizeof host);
    int length = snprintf(text, sizeof text, "mtsched %lld %d %-64s\n",
                          (long long)mt_wall_clock_us(), getpid(), host);
    /* A full disk shows in the journal's writes, with a better message. */
    if (pwrite(lock, text, (size_t)length, 0) == length)
        sync_file_range(lock, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void mt_run_dir_unlock(int *lock) {
    if (*lock >= 0 && ftruncate(*lock, 0) != 0)
        errno = 0; /* the next run then waits for the lock to go stale */
    mt_close(lock);
}

/* Whether `name` is `pattern`, in which each # stands for a number as %u prints it. */
static bool matches(const char *name, const char *pattern) {
    for (; *pattern; pattern++) {
        size_t length = *pattern != '#' ? *name == *pattern
                        : *name == '0'  ? 1
                                        : strspn(name, "0123456789");
        if (length == 0)
            return false;
        name += length;
    }
    return *name == '\0';
}

/* The user may keep results in a folder of the same name. */
static bool is_our_name(const char *folder, const char *name) {
    if (strcmp(folder, "output") == 0)
        return matches(name, "#-#.out");
    return matches(name, "#-#-#") || matches(name, "#-#-#.nodes");
}

static bool clear_folder(const char *run_dir, const char *name, struct mt_error *error) {
    char *folder = mt_format("%s/%s", run_dir, name);
    DIR *entries = opendir(folder);
    bool cleared = true;
    for (const struct dirent *entry; cleared && entries && (entry = readdir(entries));) {
        char *path = mt_format("%s/%s", folder, entry->d_name);
        if (is_our_name(name, entry->d_name) && !mt_remove_tree(path))
            cleared = mt_fail(error, "cannot remove %s: %s", path, strerror(errno));
        free(path);
    }
    if (entries)
        closedir(entries);
    rmdir(folder);
    free(folder);
    return cleared;
}

void mt_run_dir_leave_obituary(const char *run_dir, uint32_t session, uint32_t rank) {
    char *folder = mt_format("%s/obituaries", run_dir),
         *path = mt_format("%s/%u-%u.dead", folder, session, rank);
    mkdir(folder, MT_OWN_FOLDER_MODE);
    mt_write_file(path, "", 0);
    free(path);
    free(folder);
}

void mt_run_dir_take_obituaries(const char *run_dir, uint32_t session, mt_ids *ranks) {
    char *folder = mt_format("%s/obituaries", run_dir);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        char *rest;
        bool is_current = strtoul(entry->d_name, &rest, 10) == session;
        uint32_t rank = (uint32_t)strtoul(rest + (*rest == '-'), &rest, 10);
        if (strcmp(rest, ".dead") == 0 && unlinkat(dirfd(entries), entry->d_name, 0) == 0 &&
            is_current)
            MT_PUSH(*ranks, rank);
    }
    if (entries)
        closedir(entries);
    free(folder);
}

bool mt_run_dir_clear(const char *run_dir, struct mt_error *error) {
    char *journal = mt_run_dir_journal(run_dir);
    bool had_journal = unlink(journal) == 0;
    bool cleared = had_journal || errno == ENOENT ||
                   mt_fail(error, "cannot remove %s: %s", journal, strerror(errno));
    free(journal);
    return cleared && (!had_journal || (clear_folder(run_dir, "output", error) &&
                                        clear_folder(run_dir, "tasks", error)));
}

static char *new_journal_path(const char *run_dir) {
    return mt_format("%s/journal.new", run_dir);
}

struct mt_new_journal mt_new_journal_begin(const char *run_dir) {
    char *path = new_journal_path(run_dir);
    struct mt_new_journal journal = {
        .fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0644)};
    journal.failure = journal.fd < 0 ? errno : 0;
    free(path);
    mt_journal_put_header(&journal.pending);
    return journal;
}

static void write_pending(struct mt_new_journal *journal) {
    if (!journal->failure &&
        !mt_write_all(journal->fd, journal->pending.at, journal->pending.count))
        journal->failure = errno;
    journal->pending.count = 0;
}

void mt_new_journal_spill(struct mt_new_journal *journal) {
    if (journal->pending.count >= SPILL_BYTES && (journal->fd >= 0 || journal->failure))
        write_pending(journal);
}

int mt_new_journal_commit(struct mt_new_journal *journal, const char *run_dir,
                          struct mt_error *error) {
    char *path = new_journal_path(run_dir), *final_path = mt_run_dir_journal(run_dir);
    write_pending(journal);
    MT_RELEASE(journal->pending);
    if (!journal->failure && (fdatasync(journal->fd) != 0 || rename(path, final_path) != 0))
        journal->failure = errno;
    if (journal->failure) {
        mt_error_set(error, "cannot write the journal %s: %s", final_path,
                     strerror(journal->failure));
        mt_close(&journal->fd);
        unlink(path);
    }
    int folder = open(run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    mt_close(&folder);
    free(path);
    free(final_path);
    return journal->fd;
}
