#include "os/capture.h"

#include "os/files.h"
#include "os/loop.h"
#include "os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t start_piped(const char *const *argv, char *const *variables, int *output,
                         int *errors) {
    int ends[2], error_ends[2] = {-1, -1};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    if (errors && pipe2(error_ends, O_CLOEXEC) != 0) {
        mt_close(&ends[0]);
        mt_close(&ends[1]);
        return -1;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (errors)
        posix_spawn_file_actions_adddup2(&actions, error_ends[1], STDERR_FILENO);
    else
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    /* Open MPI's mpirun handles SIGHUP even if it is ignored, but leaves it blocked. */
    sigset_t blocked, restored;
    sigemptyset(&blocked);
    if (mt_signal_was_ignored(SIGHUP))
        sigaddset(&blocked, SIGHUP);
    sigemptyset(&restored);
    sigaddset(&restored, SIGTERM);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &restored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    pid_t pid;
    errno = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, variables);
    if (errno != 0) {
        pid = -1;
        mt_close(&ends[0]);
        mt_close(&error_ends[0]);
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    mt_close(&ends[1]);
    mt_close(&error_ends[1]);
    *output = ends[0];
    if (errors)
        *errors = error_ends[0];
    return pid;
}

pid_t mt_start_piped(const char *const *argv, int *output, int *errors) {
    return start_piped(argv, environ, output, errors);
}

bool mt_capture(const char *const *argv, int64_t timeout_us, mt_buf *output) {
    struct pollfd pipe = {.events = POLLIN};
    pid_t pid = mt_start_piped(argv, &pipe.fd, NULL);
    if (pid < 0)
        return false;
    int64_t until_us = mt_now_us() + timeout_us;
    for (ssize_t size = 1; size != 0 && mt_now_us() < until_us;) {
        char data[4096];
        size = poll(&pipe, 1, 100) > 0 ? read(pipe.fd, data, sizeof data) : -1;
        mt_buf_add(output, data, (size_t)MT_MAX(size, 0));
    }
    int status = -1;
    for (;;) {
        if (mt_now_us() >= until_us)
            kill(-pid, SIGKILL);
        if (waitpid(pid, &status, WNOHANG) != 0)
            break;
        usleep(1000);
    }
    close(pipe.fd);
    return status == 0;
}

/* Returns whether there was anything. It closes a pipe that has ended. */
static bool read_pipes(struct pollfd pipes[2], int timeout_ms, mt_buf *const texts[2]) {
    bool any = poll(pipes, 2, timeout_ms) > 0;
    for (int i = 0; any && i < 2; i++) {
        char data[4096];
        ssize_t size = pipes[i].revents ? read(pipes[i].fd, data, sizeof data) : -1;
        mt_buf_add(texts[i], data, (size_t)MT_MAX(size, 0));
        if (size == 0)
            mt_close(&pipes[i].fd);
    }
    return any;
}

/* It waits for the program and not for its pipes, which a daemon of the program's may keep open. */
enum mt_capture_end mt_capture_both(const char *const *argv, char *const *variables,
                                    int64_t timeout_us, mt_buf *output, mt_buf *errors) {
    struct pollfd pipes[2] = {{.events = POLLIN}, {.events = POLLIN}};
    mt_buf *const texts[2] = {output, errors};
    pid_t pid = start_piped(argv, variables, &pipes[0].fd, &pipes[1].fd);
    if (pid < 0) {
        mt_buf_printf(errors, "cannot run %s: %s", argv[0], strerror(errno));
        return MT_CAPTURE_FAILED;
    }
    int64_t until_us = mt_now_us() + timeout_us;
    int status = -1;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (mt_now_us() >= until_us)
            kill(-pid, SIGKILL);
        read_pipes(pipes, 5, texts);
    }
    while (mt_now_us() < until_us && read_pipes(pipes, 0, texts))
        continue;
    mt_close(&pipes[0].fd);
    mt_close(&pipes[1].fd);
    return status == 0           ? MT_CAPTURE_SUCCEEDED
           : WIFSIGNALED(status) ? MT_CAPTURE_CUT_SHORT
                                 : MT_CAPTURE_FAILED;
}
