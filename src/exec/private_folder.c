#include "exec/private_folder.h"

#include "base/text.h"
#include "os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEGMENT_PREFIX "sm_segment."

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

void mt_private_folder_remove(const char *folder) {
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (mt_text_starts_with(entry->d_name, SEGMENT_PREFIX))
            remove_session_folder(entry->d_name);
    if (entries)
        closedir(entries);
    mt_remove_tree(folder);
    remove_dead_mpich_segments();
}
