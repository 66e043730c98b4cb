/* For LD_PRELOAD: shows mtsched's own processes the folder E2E_NFS_MOUNT as an NFS client would.
 *
 *   - A client remembers that a name is missing, and the attributes of a file that another client
 *     writes, until it opens or changes the folder. Opening a file renews only its attributes.
 *   - Every look at the server takes a millisecond.
 *   - Other clients read what a file held before, until its writer syncs it, closes it or ends.
 *   - A client that appends to a file that another has open for appending is noted in `overlaps`.
 *
 * In a bed each host is a client; elsewhere each rank is one, and all other commands are another.
 * The clients keep their state in the folder E2E_NFS_STATE, where a test can also make these files:
 *
 *   stall         every call waits while this exists; if it has a text, only the syncs and closes
 *                 of files whose path ends in that
 *   quota         syncs and closes fail for the files whose path ends in this file's text
 *   no-locks      locking fails
 *   keeps-locks   the lock of a process that was killed stays, as if its host had died */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(name) (__extension__(__typeof__(&(name))) dlsym(RTLD_NEXT, #name))

enum { MOST_FDS = 1024, NAME_BYTES = 96, LATENCY_US = 1000 };

struct path {
    char text[PATH_MAX];
};

/* Who last wrote, appended to or locked a file. */
struct user {
    char client[NAME_BYTES];
    pid_t pid;
    struct flock lock;
};

static const char *mount_point, *state;
static struct user self;
/* For a descriptor that reads a file's older content: one of the file itself, for its locks. */
static int true_fds[MOST_FDS];

__attribute__((constructor)) static void start(void) {
    char program[PATH_MAX] = {0}, host[64] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
        strcmp(strrchr(program, '/'), "/mtsched") != 0)
        return;
    mount_point = getenv("E2E_NFS_MOUNT");
    state = getenv("E2E_NFS_STATE");
    const char *rank = getenv(getenv("PMI_RANK") ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK");
    gethostname(host, sizeof host - 1);
    snprintf(self.client, sizeof self.client, "%s-%.8s", host, rank && !getenv("BED") ? rank : "");
}

static int raw_open(const char *path, int flags, int mode) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

__attribute__((format(printf, 1, 2))) static struct path in_state(const char *format, ...) {
    struct path path;
    va_list rest;
    va_start(rest, format);
    size_t length = (size_t)snprintf(path.text, sizeof path.text, "%s/", state);
    vsnprintf(path.text + length, sizeof path.text - length, format, rest);
    va_end(rest);
    return path;
}

static bool exists(const char *path) {
    return faccessat(AT_FDCWD, path, F_OK, 0) == 0;
}

static void forget(struct path record) {
    unlinkat(AT_FDCWD, record.text, 0);
}

/* Returns the size, or -1 if there is no such record. */
static ssize_t load(struct path record, void *data, size_t size) {
    int fd = raw_open(record.text, O_RDONLY | O_CLOEXEC, 0);
    ssize_t got = read(fd, data, size);
    syscall(SYS_close, fd);
    return got;
}

/* The record gets the data, and then the content of `source` unless that is -1. */
static void store(struct path record, const void *data, size_t size, int source) {
    struct path draft = in_state("draft.%ld", syscall(SYS_gettid));
    int fd = raw_open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    syscall(SYS_write, fd, data, size);
    while (source >= 0 && sendfile(fd, source, NULL, INT_MAX) > 0)
        continue;
    syscall(SYS_close, fd);
    renameat(AT_FDCWD, draft.text, AT_FDCWD, record.text);
}

static bool has_fault(const char *fault, const char *path) {
    char ending[NAME_BYTES] = {0};
    return load(in_state("%s", fault), ending, sizeof ending - 1) >= 0 &&
           strlen(path) >= strlen(ending) &&
           strcmp(path + strlen(path) - strlen(ending), ending) == 0;
}

static void await_server(const char *flushed_path) {
    do
        usleep(LATENCY_US);
    while (has_fault("stall", flushed_path));
}

static bool is_mounted(const char *path) {
    return state && strncmp(path, mount_point, strlen(mount_point)) == 0;
}

static bool resolve(const char *name, struct path *path) {
    *path = (struct path){{0}};
    if (!state || (*name != '/' && !getcwd(path->text, sizeof path->text)))
        return false;
    for (size_t size; *name; name += size + (name[size] == '/')) {
        size = strcspn(name, "/");
        size_t length = strlen(path->text);
        if (size > 1 || (size == 1 && *name != '.'))
            snprintf(path->text + length, sizeof path->text - length, "/%.*s", (int)size, name);
    }
    return is_mounted(path->text);
}

static bool resolve_fd(int fd, struct path *path) {
    char link[32];
    struct stat status;
    if (!state || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    *path = (struct path){{0}};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path->text, sizeof path->text - 1) > 0 && is_mounted(path->text);
}

/* What a client remembers of names. An empty entry says that the name is missing. */

static struct path cache_of_folder(const char *path, size_t length) {
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 1000003 + (unsigned char)path[i];
    return in_state("%s.%llx", self.client, (unsigned long long)hash);
}

static struct path entry_of(const char *path) {
    const char *name = strrchr(path, '/');
    struct path entry = cache_of_folder(path, (size_t)(name - path));
    mkdirat(AT_FDCWD, entry.text, 0777);
    size_t length = strlen(entry.text);
    snprintf(entry.text + length, sizeof entry.text - length, "%s", name);
    return entry;
}

static void forget_folder(const char *path, size_t length) {
    DIR *entries = NEXT(opendir)(cache_of_folder(path, length).text);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        unlinkat(dirfd(entries), entry->d_name, 0);
    if (entries)
        closedir(entries);
}

static void forget_parent(const char *name) {
    struct path path;
    int cause = errno;
    if (resolve(name, &path))
        forget_folder(path.text, (size_t)(strrchr(path.text, '/') - path.text));
    errno = cause;
}

/* Walks down the path. An exclusive creation always asks the server about the last name. */
static bool can_find(struct path path, bool skips_last) {
    await_server("");
    for (char *end = path.text + strlen(mount_point); *end;) {
        end += 1 + strcspn(end + 1, "/");
        char next = *end, byte;
        if (!next && skips_last)
            break;
        *end = '\0';
        bool is_missing = !exists(path.text) && errno == ENOENT;
        if (is_missing)
            store(entry_of(path.text), "", 0, -1);
        if (is_missing || load(entry_of(path.text), &byte, 1) == 0) {
            errno = ENOENT;
            return false;
        }
        *end = next;
    }
    return true;
}

/* What the server knows of files. */

static struct path record_of(int fd, const char *kind) {
    struct statx status = {0};
    statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    return in_state("%llu-%u.%s", (unsigned long long)status.stx_ino, status.stx_btime.tv_nsec,
                    kind);
}

static void note_self(int fd, const char *kind, struct flock lock) {
    struct user user = self;
    user.pid = getpid();
    user.lock = lock;
    store(record_of(fd, kind), &user, sizeof user, -1);
}

static bool is_of_other_client(int fd, const char *kind, struct user *user) {
    return load(record_of(fd, kind), user, sizeof *user) > 0 &&
           strcmp(user->client, self.client) != 0;
}

static bool is_own(int fd, const char *kind) {
    struct user user;
    return load(record_of(fd, kind), &user, sizeof user) > 0 && user.pid == getpid();
}

static bool lives(const struct user *user) {
    return kill(user->pid, 0) == 0;
}

static void note_append(int fd, const char *path) {
    struct user other;
    if (is_of_other_client(fd, "appender", &other) && lives(&other))
        store(in_state("overlaps"), path, strlen(path), -1);
    note_self(fd, "appender", self.lock);
}

static int older_content(int fd) {
    struct user writer;
    if (!is_of_other_client(fd, "writer", &writer) || !lives(&writer))
        return fd;
    int older = raw_open(record_of(fd, "older").text, O_RDONLY | O_CLOEXEC, 0);
    if (older < 0 || older >= MOST_FDS)
        return fd;
    true_fds[older] = fd;
    return older;
}

static void begin_write(int fd) {
    struct path path;
    if (!resolve_fd(fd, &path) || exists(record_of(fd, "older").text))
        return;
    /* Not through a descriptor of its own, whose closing would drop the file's locks. */
    bool can_read = (NEXT(fcntl)(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
    if (!can_read && is_own(fd, "locker"))
        return;
    int source = can_read ? fd : raw_open(path.text, O_RDONLY | O_CLOEXEC, 0);
    off_t offset = lseek(source, 0, SEEK_CUR);
    lseek(source, 0, SEEK_SET);
    note_self(fd, "writer", self.lock);
    store(record_of(fd, "older"), "", 0, source);
    lseek(source, offset, SEEK_SET);
    if (!can_read)
        syscall(SYS_close, source);
}

static int flush(int fd) {
    struct path path;
    if (!resolve_fd(fd, &path) || (NEXT(fcntl)(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return 0;
    await_server(path.text);
    forget(record_of(fd, "older"));
    if (!has_fault("quota", path.text))
        return 0;
    errno = EDQUOT;
    return -1;
}

static int lock_file(int fd, int command, struct flock *lock) {
    struct user holder;
    bool only_asks = command == F_GETLK;
    await_server("");
    if (exists(in_state("no-locks").text)) {
        errno = ENOLCK;
        return -1;
    }
    if (exists(in_state("keeps-locks").text) && is_of_other_client(fd, "locker", &holder) &&
        !lives(&holder)) {
        if (only_asks)
            *lock = holder.lock;
        errno = EAGAIN;
        return only_asks ? 0 : -1;
    }
    int result = NEXT(fcntl)(fd, command, lock);
    if (result == 0 && !only_asks)
        note_self(fd, "locker", *lock);
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
EXPORTED int open(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, int) : 0;
    va_end(rest);
    struct path path;
    if (!resolve(name, &path))
        return raw_open(name, flags, mode);
    int fd = can_find(path, flags & O_CREAT) ? raw_open(name, flags, mode) : -1;
    if (fd < 0)
        return fd;
    forget(entry_of(path.text));
    forget_folder(path.text, strlen(path.text));
    if (!resolve_fd(fd, &path))
        return fd;
    if (flags & O_APPEND)
        note_append(fd, path.text);
    return (flags & O_ACCMODE) == O_RDONLY ? older_content(fd) : fd;
}

EXPORTED FILE *fopen(const char *name, const char *mode) {
    struct path path;
    if (*mode != 'r' || !resolve(name, &path))
        return NEXT(fopen)(name, mode);
    int fd = open(name, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fd < MOST_FDS && true_fds[fd]) {
        syscall(SYS_close, true_fds[fd]);
        true_fds[fd] = 0;
    }
    return fd < 0 ? NULL : fdopen(fd, mode);
}

EXPORTED DIR *opendir(const char *name) {
    struct path path;
    if (resolve(name, &path)) {
        if (!can_find(path, false))
            return NULL;
        forget_folder(path.text, strlen(path.text));
    }
    return NEXT(opendir)(name);
}

EXPORTED int stat(const char *name, struct stat *status) {
    struct path path;
    if (!resolve(name, &path))
        return fstatat(AT_FDCWD, name, status, 0);
    if (load(entry_of(path.text), status, sizeof *status) > 0)
        return 0;
    if (!can_find(path, false) || fstatat(AT_FDCWD, name, status, 0) != 0)
        return -1;
    struct user writer;
    int fd = raw_open(name, O_PATH | O_CLOEXEC, 0);
    if (is_of_other_client(fd, "writer", &writer))
        store(entry_of(path.text), status, sizeof *status, -1);
    syscall(SYS_close, fd);
    return 0;
}

/* AT_STATX_FORCE_SYNC renews a file's attributes, but not what is remembered of its name. */
EXPORTED int statx(int folder, const char *name, int flags, unsigned mask, struct statx *status) {
    struct path path;
    if (*name && resolve(name, &path) && !can_find(path, false))
        return -1;
    return (int)syscall(SYS_statx, folder, name, flags, mask, status);
}

EXPORTED int access(const char *name, int mode) {
    struct stat status;
    return mode == F_OK ? stat(name, &status) : faccessat(AT_FDCWD, name, mode, 0);
}

EXPORTED int chdir(const char *name) {
    struct path path;
    return resolve(name, &path) && !can_find(path, false) ? -1 : (int)syscall(SYS_chdir, name);
}

EXPORTED int mkdir(const char *name, mode_t mode) {
    forget_parent(name);
    return mkdirat(AT_FDCWD, name, mode);
}

EXPORTED int unlink(const char *name) {
    forget_parent(name);
    return unlinkat(AT_FDCWD, name, 0);
}

EXPORTED int rename(const char *from, const char *to) {
    forget_parent(from);
    forget_parent(to);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

EXPORTED ssize_t write(int fd, const void *data, size_t size) {
    begin_write(fd);
    return syscall(SYS_write, fd, data, size);
}

EXPORTED ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    begin_write(fd);
    return syscall(SYS_pwrite64, fd, data, size, offset);
}

EXPORTED int fdatasync(int fd) {
    return flush(fd) == 0 ? (int)syscall(SYS_fdatasync, fd) : -1;
}

/* It sends the data to the server, and reports no error of the server's. */
EXPORTED int sync_file_range(int fd, off_t offset, off_t size, unsigned flags) {
    flush(fd);
    return NEXT(sync_file_range)(fd, offset, size, flags);
}

EXPORTED int close(int fd) {
    struct path path;
    if (fd >= 0 && fd < MOST_FDS && true_fds[fd]) {
        syscall(SYS_close, true_fds[fd]);
        true_fds[fd] = 0;
    }
    if (!resolve_fd(fd, &path))
        return (int)syscall(SYS_close, fd);
    if (is_own(fd, "appender"))
        forget(record_of(fd, "appender"));
    if (is_own(fd, "locker"))
        forget(record_of(fd, "locker"));
    int result = flush(fd);
    return syscall(SYS_close, fd) == 0 ? result : -1;
}

EXPORTED int fcntl(int fd, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct path path;
    int file = fd >= 0 && fd < MOST_FDS && true_fds[fd] ? true_fds[fd] : fd;
    bool is_lock = command == F_GETLK || command == F_SETLK || command == F_OFD_SETLK;
    return is_lock && resolve_fd(file, &path) ? lock_file(file, command, argument)
                                              : NEXT(fcntl)(fd, command, argument);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
