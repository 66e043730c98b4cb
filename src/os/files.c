#include "os/files.h"

#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LARGEST_TEXT_FILE_BYTES ((size_t)4 << 30)

void mt_close(int *fd) {
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

static bool read_to_end(int fd, size_t limit_bytes, mt_buf *content) {
    struct stat status;
    size_t size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    while (size <= limit_bytes && content->count <= limit_bytes) {
        MT_RESERVE(*content, MT_MAX(size, content->count) + 4096);
        ssize_t got = read(fd, content->at + content->count, content->capacity - content->count);
        if (got < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        else if (got == 0 || (got < 0 && errno != EINTR))
            return got == 0;
        content->count += (size_t)MT_MAX(got, 0);
    }
    errno = EFBIG;
    return false;
}

bool mt_read_file(const char *path, size_t limit_bytes, mt_buf *content) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool done = fd >= 0 && read_to_end(fd, limit_bytes, content);
    mt_close(&fd);
    return done;
}

bool mt_read_text_file(const char *path, mt_buf *content, struct mt_error *error) {
    mt_refresh_path(path);
    if (mt_read_file(path, LARGEST_TEXT_FILE_BYTES, content))
        return mt_text_decode(content, error) || mt_fail_in(error, "%s: ", path);
    if (errno == EFBIG)
        return mt_fail(error, "%s: larger than the limit of %s", path,
                       mt_show_size(LARGEST_TEXT_FILE_BYTES).text);
    return mt_fail(error, "%s: %s", path, strerror(errno));
}

bool mt_read_stdin(mt_buf *content, struct mt_error *error) {
    if (read_to_end(STDIN_FILENO, LARGEST_TEXT_FILE_BYTES, content))
        return true;
    return errno == EFBIG ? mt_fail(error, "larger than the limit of %s",
                                    mt_show_size(LARGEST_TEXT_FILE_BYTES).text)
                          : mt_fail(error, "%s", strerror(errno));
}

bool mt_map_descriptor(int fd, struct mt_reader *content) {
    struct stat status;
    *content = mt_reader_of(NULL, 0);
    if (fstat(fd, &status) != 0)
        return false;
    void *data = status.st_size > 0
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                     : NULL;
    if (data != MAP_FAILED)
        *content = mt_reader_of(data, (size_t)status.st_size);
    return data != MAP_FAILED;
}

bool mt_map_file(const char *path, struct mt_reader *content) {
    int fd = mt_open_fresh(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_mapped = fd >= 0 && mt_map_descriptor(fd, content);
    mt_close(&fd);
    return is_mapped;
}

void mt_unmap_file(struct mt_reader content) {
    if (content.left > 0)
        munmap((void *)content.at, content.left);
}

bool mt_write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MT_MAX(written, 0);
    }
    return true;
}

bool mt_write_file(const char *path, const void *data, size_t size) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd >= 0 && mt_write_all(fd, data, size))
        return close(fd) == 0;
    mt_close(&fd);
    return false;
}

bool mt_replace_file(const char *path, const void *data, size_t size) {
    char *draft = mt_format("%s.new", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    bool replaced =
        fd >= 0 && mt_write_all(fd, data, size) && fdatasync(fd) == 0 && rename(draft, path) == 0;
    int cause = errno;
    if (!replaced && fd >= 0)
        unlink(draft);
    mt_close(&fd);
    free(draft);
    errno = cause;
    return replaced;
}

/* The file is opened with O_NONBLOCK, so that a FIFO that nobody reads cannot block the caller. */
int mt_open_for_appending(const char *path, bool empties, struct mt_error *error) {
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | (empties ? O_TRUNC : 0);
    int fd = open(path, flags | O_NONBLOCK, 0666);
    if (fd < 0 && errno == ENOENT && mt_make_parent_folders(path, 0777))
        fd = open(path, flags | O_NONBLOCK, 0666);
    if (fd < 0)
        mt_error_set(error, "cannot write to \"%s\": %s", path, strerror(errno));
    else
        fcntl(fd, F_SETFL, O_APPEND);
    return fd;
}

bool mt_sync_file(int fd) {
    return fdatasync(fd) == 0 || errno == EINVAL;
}

void mt_sync_parent_folder(const char *path) {
    char *copy = mt_strdup(path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    mt_close(&folder);
    free(copy);
}

void mt_refresh_path(const char *path) {
    char *folder = mt_format("%s%s", *path == '/' ? "" : "./", path);
    int cause = errno;
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        mt_close(&fd);
        *slash = '/';
    }
    free(folder);
    errno = cause;
}

int mt_open_fresh(const char *path, int flags) {
    int fd = open(path, flags);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    mt_refresh_path(path);
    return open(path, flags);
}

bool mt_exists_fresh(const char *path) {
    mt_refresh_path(path);
    return access(path, F_OK) == 0;
}

bool mt_is_file_at(int fd, const char *path) {
    struct stat opened, named;
    if (fstat(fd, &opened) != 0 || stat(path, &named) != 0)
        return false;
    errno = ENOENT;
    return opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool mt_is_same_file(const char *path, const char *other_path) {
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool mt_make_parent_folders(const char *path, mode_t mode) {
    char *copy = mt_strdup(path);
    bool made = true;
    for (char *slash = strchr(copy + (*copy == '/'), '/'); made && slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        made = access(copy, F_OK) == 0 || mkdir(copy, mode) == 0 || errno == EEXIST;
        *slash = '/';
    }
    int cause = errno;
    free(copy);
    errno = cause;
    return made;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

/* A walk fails if another process removes or adds something under it, so it is tried again. */
bool mt_remove_tree(const char *path) {
    enum { MOST_WALKS = 10 };
    for (int walk = 0; walk < MOST_WALKS; walk++) {
        if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0)
            return true;
        if (errno != ENOENT && errno != ENOTEMPTY)
            return false;
        if (access(path, F_OK) != 0)
            return true;
    }
    return false;
}

char *mt_path_from(const char *folder, const char *path) {
    while (mt_text_starts_with(path, "./"))
        path += 2 + strspn(path + 2, "/");
    char *joined = *path == '/' ? mt_strdup(path)
                                : mt_format("%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path);
    for (size_t length = strlen(joined); length > 1 && joined[length - 1] == '/'; length--)
        joined[length - 1] = '\0';
    return joined;
}

char *mt_current_folder(void) {
    char *folder = getcwd(NULL, 0);
    return folder ? folder : mt_strdup(".");
}

void mt_close_from(int first) {
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (long fd = MT_MIN(sysconf(_SC_OPEN_MAX), 1 << 16); fd >= first; fd--)
        close((int)fd);
}
