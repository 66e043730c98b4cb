/* For LD_PRELOAD: makes the disk fail or crawl, for files whose path ends in DISK_FILE.
 *
 *   DISK_NTH, DISK_ERRNO   a process's Nth write or sync fails; a write stores half its data first
 *   DISK_SYNCS_ONLY        writes are not counted, as on NFS, which reports errors late
 *   DISK_DELAY_MS          its first write takes that long
 *   DISK_OPEN_MS           each open takes that long */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static long setting(const char *name) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static bool is_bad_path(const char *path) {
    const char *ending = getenv("DISK_FILE");
    return ending && strlen(path) >= strlen(ending) &&
           strcmp(path + strlen(path) - strlen(ending), ending) == 0;
}

static bool is_on_bad_disk(int fd) {
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && is_bad_path(path);
}

static bool is_to_fail(int fd) {
    static atomic_long operations;
    if (!is_on_bad_disk(fd))
        return false;
    long number = ++operations;
    if (number == 1)
        usleep((useconds_t)setting("DISK_DELAY_MS") * 1000);
    return number == setting("DISK_NTH");
}

static int fail(void) {
    errno = (int)setting("DISK_ERRNO");
    return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
__attribute__((visibility("default"))) ssize_t write(int fd, const void *data, size_t size) {
    if (setting("DISK_SYNCS_ONLY") || !is_to_fail(fd))
        return syscall(SYS_write, fd, data, size);
    syscall(SYS_write, fd, data, size / 2);
    return fail();
}

__attribute__((visibility("default"))) int fdatasync(int fd) {
    return is_to_fail(fd) ? fail() : (int)syscall(SYS_fdatasync, fd);
}

__attribute__((visibility("default"))) int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, int) : 0;
    va_end(rest);
    if (is_bad_path(path))
        usleep((useconds_t)setting("DISK_OPEN_MS") * 1000);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
