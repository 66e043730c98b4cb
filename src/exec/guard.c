#include "exec/guard.h"

#include "exec/private_folder.h"
#include "exec/process_tree.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The command line that ps shows is the memory of the program's arguments. */
static void take_name(const char *name, size_t room) {
    prctl(PR_SET_NAME, name);
    if (room > 0)
        strncpy(program_invocation_name, name, room - 1);
}

static size_t command_line_bytes(void) {
    mt_buf line = {0};
    mt_process_read(&line, getpid(), "cmdline");
    /* Under a loader or an emulator, the arguments are not all the program's own. */
    size_t bytes = strcmp(mt_buf_text(&line), program_invocation_name) == 0 ? line.count : 0;
    MT_RELEASE(line);
    return bytes;
}

/* Leaves the launcher's process group and terminal, so a signal to that group misses the guard. */
static void detach(int socket) {
    setsid();
    dup2(socket, MT_GUARDED_SOCKET);
    fcntl(MT_GUARDED_SOCKET, F_SETFD, FD_CLOEXEC);
    int null_fd = open("/dev/null", O_RDWR);
    dup2(null_fd, STDIN_FILENO);
    dup2(null_fd, STDOUT_FILENO);
    mt_close_from(MT_GUARDED_SOCKET + 1);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
}

char *mt_guard_fork_keeper(int socket) {
    detach(socket);
    size_t room = command_line_bytes();
    take_name("task-guard", room);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    char *folder = mt_private_folder_make_held();
    pid_t keeper = fork();
    if (keeper == 0) {
        take_name("task-keeper", room);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        return folder;
    }
    close(MT_GUARDED_SOCKET);
    if (keeper > 0)
        waitpid(keeper, NULL, 0);
    mt_process_kill_all_descendants();
    if (folder)
        mt_private_folder_remove(folder);
    _Exit(EXIT_SUCCESS);
}
