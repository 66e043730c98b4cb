#include "exec/forwards.h"

#include "base/hash.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_TASK_FD = 3 };

/* The writing end is moved above the task's descriptors, so no dup2 in the child overwrites it. */
static bool open_pipe(struct mt_forward *forward, int first_spare_fd) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    forward->pipe[0] = ends[0];
    forward->pipe[1] = fcntl(ends[1], F_DUPFD_CLOEXEC, first_spare_fd);
    mt_close(&ends[1]);
    return forward->pipe[1] >= 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

static char *path_of(const char *text, const struct mt_expansion *expansion) {
    return mt_expansion_text(expansion, text, &(mt_buf){0});
}

bool mt_forwards_open(mt_forwards *forwards, const struct mt_expansion *expansion) {
    for (enum mt_forward_kind kind = 0; kind < MT_FORWARD_KINDS; kind++) {
        struct mt_words words = expansion->command.forwards[kind];
        for (const char *source; (source = mt_words_next(&words));) {
            struct mt_forward forward = {
                .kind = kind,
                .source = kind == MT_FORWARD_PIPE ? mt_strdup(source) : path_of(source, expansion),
                .destination = path_of(mt_words_next(&words), expansion),
                .pipe = {-1, -1},
                .may_share_source = kind == MT_FORWARD_FILE && !strstr(source, "{id}"),
                .task_fd = FIRST_TASK_FD + (int)forwards->count};
            MT_PUSH(*forwards, forward);
        }
    }
    MT_EACH (forward, *forwards)
        if (forward->kind == MT_FORWARD_PIPE &&
            !open_pipe(forward, FIRST_TASK_FD + (int)forwards->count))
            return false;
    return true;
}

bool mt_forwards_take_turn(const mt_forwards *forwards, const char *start_dir,
                           const char *lock_path, int *lock) {
    MT_EACH (forward, *forwards) {
        if (!forward->may_share_source)
            continue;
        if (*lock < 0)
            *lock = open(lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        char *path = mt_path_from(start_dir, forward->source);
        struct flock byte = {
            .l_type = F_WRLCK, .l_start = (off_t)(mt_hash_text(path) >> 33), .l_len = 1};
        free(path);
        if (fcntl(*lock, F_OFD_SETLK, &byte) != 0 && (errno == EAGAIN || errno == EACCES))
            return false;
    }
    return true;
}

bool mt_forward_open_source(const struct mt_forward *forward, int *fd, struct mt_error *error) {
    struct stat status;
    *fd = mt_open_fresh(forward->source, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (*fd < 0 || fstat(*fd, &status) != 0)
        return errno == ENOENT ||
               mt_fail(error, "cannot forward \"%s\": %s", forward->source, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return mt_fail(error, "cannot forward \"%s\": not a regular file", forward->source);
    if (mt_is_same_file(forward->source, forward->destination))
        return mt_fail(error, "cannot forward \"%s\" to itself", forward->source);
    return true;
}

void mt_forwards_remove_sources(const mt_forwards *forwards) {
    struct stat status;
    MT_EACH (forward, *forwards)
        if (forward->kind == MT_FORWARD_FILE && stat(forward->source, &status) == 0 &&
            S_ISREG(status.st_mode) && !mt_is_same_file(forward->source, forward->destination))
            unlink(forward->source);
}

void mt_forwards_release(mt_forwards *forwards) {
    MT_EACH (forward, *forwards) {
        mt_close(&forward->pipe[0]);
        mt_close(&forward->pipe[1]);
        free(forward->source);
        free(forward->destination);
    }
    MT_RELEASE(*forwards);
}
