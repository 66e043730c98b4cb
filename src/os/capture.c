#include "os/capture.h"

#include "os/files.h"
#include "os/loop.h"
#include "os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t mt_start_piped(const char *const *argv, int *output, int *errors) {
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
    errno = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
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
