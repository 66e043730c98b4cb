#include "agents/task_files.h"

#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* Without blocking, because a FIFO that nobody has opened must not stop every other task. */
static int open_stream(const char *path, int flags) {
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (fd >= 0)
        fcntl(fd, F_SETFL, flags & O_APPEND);
    return fd;
}

int mt_open_task_input(const char *path) {
    return open_stream(path, O_RDONLY);
}

int mt_open_task_output(const char *path, bool empties, struct mt_error *error) {
    int flags = O_WRONLY | O_CREAT | O_APPEND | (empties ? O_TRUNC : 0);
    int fd = open_stream(path, flags);
    if (fd < 0 && errno == ENOENT && mt_make_parent_folders(path, 0777))
        fd = open_stream(path, flags);
    if (fd < 0)
        mt_error_set(error, "cannot write to \"%s\": %s", path, strerror(errno));
    return fd;
}
