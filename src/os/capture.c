#include "os/capture.h"

#include "os/files.h"
#include "os/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t mt_start_piped(const char *const *argv, bool is_quiet, int *output) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (is_quiet)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    pid_t pid;
    errno = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    if (errno != 0) {
        pid = -1;
        mt_close(&ends[0]);
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    mt_close(&ends[1]);
    *output = ends[0];
    return pid;
}

bool mt_capture(const char *const *argv, int64_t timeout_us, mt_buf *output) {
    struct pollfd pipe = {.events = POLLIN};
    pid_t pid = mt_start_piped(argv, true, &pipe.fd);
    if (pid < 0)
        return false;
    ssize_t size = 1;
    for (int64_t until_us = mt_now_us() + timeout_us; size != 0 && mt_now_us() < until_us;) {
        char data[4096];
        size = poll(&pipe, 1, 100) > 0 ? read(pipe.fd, data, sizeof data) : -1;
        mt_buf_add(output, data, (size_t)MT_MAX(size, 0));
    }
    if (size != 0)
        kill(-pid, SIGKILL);
    int status = -1;
    waitpid(pid, &status, 0);
    close(pipe.fd);
    return status == 0;
}
