#include "rundir/job_copy.h"

#include "os/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY "%s/job.copy"

static bool write_whole(const char *path, const mt_buf *text) {
    char *draft = mt_format("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool is_written = fd >= 0 && mt_write_all(fd, text->at, text->count) && mt_sync_file(fd) &&
                      rename(draft, path) == 0;
    if (fd >= 0 && !is_written)
        unlink(draft);
    mt_close(&fd);
    free(draft);
    return is_written;
}

void mt_job_copy_replace(const char *run_dir, const mt_buf *text) {
    char *path = mt_format(COPY, run_dir);
    if (!text || !write_whole(path, text))
        unlink(path);
    free(path);
}

bool mt_job_copy_read(const char *run_dir, mt_buf *text) {
    char *path = mt_format(COPY, run_dir);
    int fd = mt_open_fresh(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    struct mt_reader content;
    bool is_read = fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                   mt_map_descriptor(fd, &content);
    if (is_read) {
        mt_buf_add(text, content.at, content.left);
        mt_unmap_file(content);
    }
    mt_close(&fd);
    free(path);
    return is_read;
}
