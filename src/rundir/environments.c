#include "rundir/environments.h"

#include "base/hash.h"
#include "os/files.h"
#include "os/loop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "%s/environments"

enum { NAME_LENGTH = 16, LONGEST_BYTES = 64 << 20 };

char *mt_environment_name(struct mt_words variables) {
    return mt_format("%016" PRIx64, mt_hash_bytes(variables.at, variables.size));
}

/* What root makes in another user's run must be that user's. */
static bool hand_over(const char *run_dir, const char *path) {
    struct stat status;
    char *lock = mt_format("%s/lock", run_dir);
    bool is_done = geteuid() != 0 || stat(lock, &status) != 0 || status.st_uid == 0 ||
                   lchown(path, status.st_uid, status.st_gid) == 0;
    free(lock);
    return is_done;
}

static bool write_anew(const char *run_dir, const char *path, struct mt_words variables,
                       bool is_lasting) {
    char *folder = mt_format(FOLDER, run_dir),
         *draft = mt_format("%s.%d-%" PRId64 ".new", path, getpid(), mt_now_us());
    if (mkdir(folder, S_IRWXU) == 0)
        hand_over(run_dir, folder);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    bool is_written = fd >= 0 && mt_write_all(fd, variables.at, variables.size) &&
                      (!is_lasting || mt_sync_file(fd));
    is_written &= fd >= 0 && close(fd) == 0;
    is_written = is_written && hand_over(run_dir, draft) && rename(draft, path) == 0;
    int cause = errno;
    if (!is_written)
        unlink(draft);
    free(draft);
    free(folder);
    errno = cause;
    return is_written;
}

bool mt_environment_store(const char *run_dir, struct mt_words variables, bool is_lasting,
                          struct mt_error *error) {
    char *name = mt_environment_name(variables), *path = mt_format(FOLDER "/%s", run_dir, name);
    /* A crash may have left a file that was never synced without its content. */
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    bool is_there = fd >= 0 && fstat(fd, &status) == 0 &&
                    (size_t)status.st_size == variables.size && (!is_lasting || mt_sync_file(fd));
    mt_close(&fd);
    bool is_stored = is_there || write_anew(run_dir, path, variables, is_lasting) ||
                     mt_fail(error, "cannot write %s: %s", path, strerror(errno));
    if (is_stored && is_lasting)
        mt_sync_parent_folder(path);
    free(path);
    free(name);
    return is_stored;
}

bool mt_environment_load(const char *run_dir, const char *name, mt_buf *variables,
                         struct mt_error *error) {
    char *path = mt_format(FOLDER "/%s", run_dir, name);
    variables->count = 0;
    bool is_read = mt_read_file(path, LONGEST_BYTES, variables);
    if (!is_read) { /* another host may just have made it, or made it again */
        mt_refresh_path(path);
        variables->count = 0;
        is_read = mt_read_file(path, LONGEST_BYTES, variables);
    }
    int cause = errno;
    char *found = mt_environment_name(mt_words_of(variables));
    bool is_whole =
        is_read && strcmp(found, name) == 0 && (variables->count == 0 || !MT_LAST(*variables));
    if (!is_whole)
        mt_error_set(error, "cannot read its environment from %s: %s", path,
                     is_read ? "it is damaged" : strerror(cause));
    free(found);
    free(path);
    errno = is_read ? EIO : cause;
    return is_whole;
}

/* The user may have a folder of this name too, so only mtsched's files are removed. */
void mt_environments_remove(const char *run_dir) {
    char *folder = mt_format(FOLDER, run_dir);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (strspn(entry->d_name, "0123456789abcdef") == NAME_LENGTH && !entry->d_name[NAME_LENGTH])
            unlinkat(dirfd(entries), entry->d_name, 0);
    if (entries)
        closedir(entries);
    free(folder);
}
