#include "agents/forwards.h"

#include "agents/task_files.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to MOST_HELD_BYTES go out in one write, which is the best there is where locks are not. */
enum { FIRST_TASK_FD = 3, READ_BYTES = 1 << 16, MOST_HELD_BYTES = 4 << 20, MOST_FINAL_READS = 32 };

static char *filled(const char *text, const struct mt_expansion *expansion) {
    mt_buf out = {0};
    mt_placeholders_fill(&out, text, &expansion->values);
    return mt_buf_text(&out);
}

/* The writing end lies above the task's numbers, so that no dup2 in the child overwrites it. */
static bool open_pipe(struct mt_forward *forward, int first_spare_fd) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    forward->pipe[0] = ends[0];
    forward->pipe[1] = fcntl(ends[1], F_DUPFD_CLOEXEC, first_spare_fd);
    mt_close(&ends[1]);
    return forward->pipe[1] >= 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

bool mt_forwards_open(mt_forwards *forwards, const struct mt_expansion *expansion,
                      struct mt_error *error) {
    for (enum mt_forward_kind kind = 0; kind < MT_FORWARD_KINDS; kind++) {
        struct mt_words words = expansion->command.forwards[kind];
        for (const char *source; (source = mt_words_next(&words));) {
            struct mt_forward forward = {
                .kind = kind,
                .source = kind == MT_FORWARD_PIPE ? mt_strdup(source) : filled(source, expansion),
                .destination = filled(mt_words_next(&words), expansion),
                .pipe = {-1, -1},
                .task_fd = FIRST_TASK_FD + (int)forwards->count,
                .file = -1,
                .target = -1};
            MT_PUSH(*forwards, forward);
        }
    }
    MT_EACH (forward, *forwards) {
        if (forward->kind == MT_FORWARD_PIPE &&
            !open_pipe(forward, FIRST_TASK_FD + (int)forwards->count)) {
            mt_error_set(error, "cannot make a pipe: %s", strerror(errno));
            mt_forwards_release(forwards);
            return false;
        }
    }
    return true;
}

static void spill(struct mt_forward *forward) {
    if (forward->file < 0 && mt_make_parent_folders(forward->spill_prefix, MT_OWN_FOLDER_MODE)) {
        char *path = mt_format("%s.XXXXXX", forward->spill_prefix);
        if ((forward->file = mkostemp(path, O_CLOEXEC)) >= 0)
            unlink(path);
        free(path);
    }
    if (forward->file < 0 || !mt_write_all(forward->file, forward->held.at, forward->held.count))
        forward->failure = errno;
    forward->held.count = 0;
}

static bool collect(struct mt_forward *forward) {
    static uint8_t data[READ_BYTES];
    ssize_t size = read(forward->pipe[0], data, sizeof data);
    if (size > 0 && forward->failure == 0)
        mt_buf_add(&forward->held, data, (size_t)size);
    if (forward->held.count > MOST_HELD_BYTES)
        spill(forward);
    return size > 0;
}

static void on_data(void *context, int fd) {
    (void)fd;
    collect(context);
}

void mt_forwards_watch(mt_forwards *forwards, struct mt_loop *loop, const char *spill_prefix) {
    MT_EACH (forward, *forwards) {
        if (forward->kind != MT_FORWARD_PIPE)
            continue;
        forward->loop = loop;
        forward->spill_prefix = spill_prefix;
        mt_loop_watch(loop, forward->pipe[0], on_data, forward);
    }
}

/* A task need not make its source file. */
static bool open_source(struct mt_forward *forward, struct mt_error *error) {
    struct stat status;
    mt_close(&forward->file);
    forward->file = open(forward->source, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (forward->file < 0 || fstat(forward->file, &status) != 0)
        return errno == ENOENT ||
               mt_fail(error, "cannot forward \"%s\": %s", forward->source, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return mt_fail(error, "cannot forward \"%s\": not a regular file", forward->source);
    if (mt_is_same_file(forward->source, forward->destination))
        return mt_fail(error, "cannot forward \"%s\" to itself", forward->source);
    if (status.st_size == 0)
        mt_close(&forward->file);
    return true;
}

/* Opens the target only if there is data for it. */
static bool prepare(struct mt_forward *forward, struct mt_error *error) {
    if (forward->kind == MT_FORWARD_FILE && !open_source(forward, error))
        return false;
    for (int reads = 0; forward->kind == MT_FORWARD_PIPE && reads < MOST_FINAL_READS; reads++)
        if (!collect(forward))
            break;
    if (forward->failure != 0)
        return mt_fail(error, "its data for \"%s\" could not be kept in the run directory: %s",
                       forward->destination, strerror(forward->failure));
    if (forward->file < 0 && forward->held.count == 0)
        return true;
    return (forward->target = mt_open_task_output(forward->destination, false, error)) >= 0;
}

/* On NFS, the lock is also what makes this host see the file's true end. False if it is taken; a
 * file system without locks is written to all the same. */
static bool lock_target(struct mt_forward *forward) {
    forward->size_before = -1;
    if (forward->target < 0)
        return true;
    if (fcntl(forward->target, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
        return errno != EAGAIN && errno != EACCES;
    forward->size_before = lseek(forward->target, 0, SEEK_END);
    return true;
}

static bool append(const struct mt_forward *forward) {
    struct stat status = {0};
    if (forward->file >= 0 && fstat(forward->file, &status) != 0)
        return false;
    size_t capacity = (size_t)MT_MIN(status.st_size, MOST_HELD_BYTES);
    uint8_t *piece = mt_realloc(NULL, capacity + 1, 1);
    ssize_t size = 1;
    for (off_t at = 0; size > 0 && at < status.st_size; at += size)
        if ((size = pread(forward->file, piece, capacity, at)) > 0 &&
            !mt_write_all(forward->target, piece, (size_t)size))
            size = -1;
    int cause = errno;
    free(piece);
    errno = cause;
    return size >= 0 && mt_write_all(forward->target, forward->held.at, forward->held.count);
}

static enum mt_delivery fail_to_append(const struct mt_forward *forward, struct mt_error *error) {
    mt_error_set(error, "cannot append to \"%s\": %s", forward->destination, strerror(errno));
    return MT_DELIVERY_FAILED;
}

/* All locks are held at once, so that a failure can be taken back in every file. */
static enum mt_delivery append_all(mt_forwards *forwards, struct mt_error *error) {
    MT_EACH (forward, *forwards)
        if (!prepare(forward, error))
            return MT_DELIVERY_FAILED;
    MT_EACH (forward, *forwards)
        if (!lock_target(forward))
            return MT_DELIVERY_MUST_WAIT;
    MT_EACH (forward, *forwards) {
        if (forward->target < 0 || append(forward))
            continue;
        fail_to_append(forward, error);
        for (const struct mt_forward *done = forwards->at; done <= forward; done++)
            if (done->size_before >= 0 && ftruncate(done->target, done->size_before) != 0)
                continue; /* a device cannot be cut */
        return MT_DELIVERY_FAILED;
    }
    return MT_DELIVERY_DONE;
}

enum mt_delivery mt_forwards_deliver(mt_forwards *forwards, struct mt_error *error) {
    enum mt_delivery delivery = append_all(forwards, error);
    MT_EACH (forward, *forwards) {
        /* Network file systems may report a full disk only here. */
        if (forward->target >= 0 && close(forward->target) != 0 && delivery == MT_DELIVERY_DONE)
            delivery = fail_to_append(forward, error);
        forward->target = -1;
    }
    return delivery;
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
        if (forward->loop)
            mt_loop_close(forward->loop, &forward->pipe[0]);
        mt_close(&forward->pipe[0]);
        mt_close(&forward->pipe[1]);
        mt_close(&forward->file);
        MT_RELEASE(forward->held);
        free(forward->source);
        free(forward->destination);
    }
    MT_RELEASE(*forwards);
}
