#include "exec/private_folder.h"

#include "base/text.h"
#include "os/files.h"
#include "site/task_environment.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEGMENT_PREFIX "sm_segment."
#define HELD_PREFIX MT_PRIVATE_PREFIX "keeper."

static const char *parent_folder(void) {
    return access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
}

char *mt_private_folder_make(void) {
    char *path = mt_format("%s/" MT_PRIVATE_PREFIX "XXXXXX", parent_folder());
    if (mkdtemp(path))
        return path;
    free(path);
    return NULL;
}

/* Returns -1 if it is another user's, or held. */
static int hold(const char *folder) {
    struct stat status;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &status) != 0 || status.st_uid != geteuid() ||
                    flock(fd, LOCK_EX | LOCK_NB) != 0))
        mt_close(&fd);
    return fd;
}

void mt_private_folder_add_settings(const char *folder, mt_buf *env) {
    static const char *const settings[] = {"OMPI_MCA_btl_vader_backing_directory",
                                           "OMPI_MCA_btl_sm_backing_directory",
                                           "OMPI_MCA_osc_sm_backing_directory",
                                           "OMPI_MCA_osc_rdma_backing_directory",
                                           "OMPI_MCA_orte_tmpdir_base",
                                           "PRTE_MCA_prte_tmpdir_base",
                                           "UCX_POSIX_DIR"};
    for (size_t i = 0; i < MT_COUNT_OF(settings); i++)
        mt_buf_printf(env, "%s=%s%c", settings[i], folder, 0);
}

/* An Open MPI 5 program that is a world of one makes the empty folders ompi.HOST.UID/jf.0/JOB/0 in
 * TMPDIR, and never removes JOB. No setting moves them but TMPDIR, which tasks use for their own
 * data. Its shared-memory file, sm_segment.HOST.UID.JOB.0, tells which JOB was the task's. */
static void remove_session_folder(const char *segment) {
    char *owner = mt_strdup(segment + strlen(SEGMENT_PREFIX)), *rank = strrchr(owner, '.');
    char *job = rank ? memrchr(owner, '.', (size_t)(rank - owner)) : NULL;
    if (job) {
        *job++ = '\0';
        const char *temporary = getenv("TMPDIR");
        char *path = mt_format("%s/ompi.%s/jf.0/%lu/0", temporary ? temporary : "/tmp", owner,
                               strtoul(job, NULL, 16));
        rmdir(path);
        *strrchr(path, '/') = '\0';
        rmdir(path);
        free(path);
    }
    free(owner);
}

/* MPICH 5 leaves its shared memory in /dev/shm if it is killed. No setting moves those files, and
 * their names do not tell whose they were. So this removes those of this user that are no longer in
 * use: the kernel grants a write lease only on a file that nobody else has open or mapped. */
static void remove_dead_mpich_segments(void) {
    DIR *entries = opendir("/dev/shm");
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (!mt_text_starts_with(entry->d_name, "mpich_shm_") &&
            !mt_text_starts_with(entry->d_name, "mpich_vci_"))
            continue;
        struct stat status;
        int fd =
            openat(dirfd(entries), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
            fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
            unlinkat(dirfd(entries), entry->d_name, 0);
        mt_close(&fd);
    }
    if (entries)
        closedir(entries);
}

static void remove_folder(const char *folder) {
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (mt_text_starts_with(entry->d_name, SEGMENT_PREFIX))
            remove_session_folder(entry->d_name);
    if (entries)
        closedir(entries);
    mt_remove_tree(folder);
}

void mt_private_folder_remove(const char *folder) {
    remove_folder(folder);
    remove_dead_mpich_segments();
}

void mt_private_folder_remove_abandoned(void) {
    DIR *entries = opendir(parent_folder());
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (!mt_text_starts_with(entry->d_name, HELD_PREFIX))
            continue;
        char *path = mt_format("%s/%s", parent_folder(), entry->d_name);
        int fd = hold(path);
        if (fd >= 0)
            remove_folder(path);
        mt_close(&fd);
        free(path);
    }
    if (entries)
        closedir(entries);
}

char *mt_private_folder_make_held(void) {
    mt_private_folder_remove_abandoned();
    char *made = mt_private_folder_make();
    if (!made)
        return NULL;
    /* It gets its name only once it is held, or another keeper could take it for abandoned. */
    char *path = mt_format("%s/" HELD_PREFIX "%s", parent_folder(), strrchr(made, '.') + 1);
    bool is_held = hold(made) >= 0 && rename(made, path) == 0;
    free(is_held ? made : path);
    return is_held ? path : made;
}
