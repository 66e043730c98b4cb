#include "exec/process_pipes.h"

#include <stdio.h>
#include <sys/stat.h>

struct pipe_end {
    pid_t pid;
    dev_t device;
    ino_t inode;
    bool writes;
};

typedef MT_VEC(struct pipe_end) pipe_ends;

/* The mode of a link in /proc/PID/fd says how the file was opened. */
static void add_ends(pid_t pid, pipe_ends *ends) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    mt_pids fds = mt_process_list_folder(path);
    MT_EACH (fd, fds) {
        struct stat file, link;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, *fd);
        if (stat(path, &file) == 0 && S_ISFIFO(file.st_mode) && lstat(path, &link) == 0)
            MT_PUSH(*ends,
                    (struct pipe_end){pid, file.st_dev, file.st_ino, link.st_mode & S_IWUSR});
    }
    MT_RELEASE(fds);
}

static pipe_ends ends_of(const mt_pids *pids) {
    pipe_ends ends = {0};
    MT_EACH (pid, *pids)
        add_ends(*pid, &ends);
    return ends;
}

static bool feeds(const struct pipe_end *writer, const struct pipe_end *reader) {
    return writer->writes && !reader->writes && writer->inode == reader->inode &&
           writer->device == reader->device;
}

static bool is_running_dry(const struct pipe_end *reader, const pipe_ends *ends,
                           const mt_pids *draining) {
    MT_EACH (end, *ends)
        if (feeds(end, reader) && !mt_pids_contain(draining, end->pid))
            return false;
    return !reader->writes;
}

void mt_process_add_draining(const mt_pids *pids, mt_pids *draining) {
    pipe_ends ends = ends_of(pids);
    for (size_t known = SIZE_MAX; known != draining->count;) {
        known = draining->count;
        MT_EACH (end, ends)
            if (!mt_pids_contain(draining, end->pid) && is_running_dry(end, &ends, draining))
                MT_PUSH(*draining, end->pid);
        MT_EACH (pid, *pids)
            if (!mt_pids_contain(draining, *pid) &&
                mt_pids_contain(draining, mt_process_status(*pid).parent))
                MT_PUSH(*draining, *pid);
    }
    MT_RELEASE(ends);
}

void mt_process_add_writers(const mt_pids *candidates, const mt_pids *readers, mt_pids *writers) {
    pipe_ends written = ends_of(candidates), read = ends_of(readers);
    MT_EACH (writer, written)
        MT_EACH (reader, read)
            if (feeds(writer, reader))
                MT_PUSH(*writers, writer->pid);
    MT_RELEASE(written);
    MT_RELEASE(read);
}
