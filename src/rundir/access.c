/* Decides who may read a run. A run directory is closed to other users, and what mtsched puts in it
 * is readable whatever the umask, so one chmod shares the run.
 *
 * mtsched does not close a folder that already holds the user's own files. If that is open to
 * others, each of the run's files is closed instead. The mode of the lock file records which of the
 * two applies, for every host and every later start. */
#include "os/files.h"
#include "rundir/run_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CLOSED_FILE = 0600, CLOSED_FOLDER = 0700, READABLE_FILE = 0644, OF_OTHERS = 0077 };

static bool is_empty(const char *folder) {
    DIR *entries = opendir(folder);
    bool empty = entries != NULL;
    for (const struct dirent *entry; empty && (entry = readdir(entries));)
        empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    if (entries)
        closedir(entries);
    return empty;
}

/* The set-group-id bit stays, because a project's quota may depend on it. */
static void set_folder_mode(const char *folder, mode_t mode) {
    struct stat status;
    if (stat(folder, &status) == 0 && !(status.st_mode & S_ISVTX))
        chmod(folder, (status.st_mode & S_ISGID) | mode);
}

static bool is_readable_inside(const char *run_dir) {
    struct stat status;
    char *lock = mt_run_dir_lock_file(run_dir);
    bool is_readable = stat(lock, &status) == 0 && (status.st_mode & OF_OTHERS);
    free(lock);
    return is_readable;
}

bool mt_run_dir_make(const char *run_dir) {
    char *folder = mt_path_from(".", run_dir); /* without a slash at its end */
    bool exists = mt_make_parent_folders(folder, MT_OWN_FOLDER_MODE) &&
                  (mkdir(folder, CLOSED_FOLDER) == 0 || errno == EEXIST);
    free(folder);
    if (exists && is_empty(run_dir))
        set_folder_mode(run_dir, CLOSED_FOLDER);
    struct stat status;
    if (!exists || stat(run_dir, &status) != 0)
        return false;
    char *lock = mt_run_dir_lock_file(run_dir);
    int fd = open(lock, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, CLOSED_FILE);
    exists = fd >= 0 || errno == EEXIST;
    if (fd >= 0 && !(status.st_mode & OF_OTHERS))
        fchmod(fd, READABLE_FILE);
    mt_close(&fd);
    free(lock);
    return exists;
}

int mt_run_dir_create_file(const char *run_dir, const char *path, int flags) {
    int fd = open(path, flags | O_CREAT | O_CLOEXEC | O_NOFOLLOW, CLOSED_FILE);
    if (fd >= 0 && is_readable_inside(run_dir))
        fchmod(fd, READABLE_FILE);
    return fd;
}

static bool make_one_folder(const char *run_dir, const char *path) {
    if (mkdir(path, CLOSED_FOLDER) != 0)
        return errno == EEXIST;
    if (is_readable_inside(run_dir))
        set_folder_mode(path, MT_OWN_FOLDER_MODE);
    return true;
}

bool mt_run_dir_make_task_folder(const char *run_dir, const char *path) {
    char *parent = mt_strdup(path);
    bool made = make_one_folder(run_dir, dirname(parent)) && make_one_folder(run_dir, path);
    free(parent);
    return made;
}

int mt_run_dir_create_output(const char *path) {
    char *copies[] = {mt_strdup(path), mt_strdup(path)};
    const char *folder = dirname(copies[0]), *run_dir = dirname(dirname(copies[1]));
    int fd = make_one_folder(run_dir, folder)
                 ? mt_run_dir_create_file(run_dir, path, O_WRONLY | O_TRUNC)
                 : -1;
    free(copies[0]);
    free(copies[1]);
    return fd;
}
