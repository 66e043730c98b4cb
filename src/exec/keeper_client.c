#include "exec/keeper_client.h"

#include "exec/guard.h"
#include "exec/private_folder.h"
#include "exec/process_tree.h"
#include "os/files.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define END_TIMEOUT_US (6 * MT_SECOND_US)

struct mt_keeper {
    pid_t pid, guard;
    int socket; /* until the channel has it */
    struct mt_channel *channel;
    mt_frame_fn *handler;
    void *context;
};

struct mt_keeper *mt_keeper_start(void) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return NULL;
    pid_t agent = getpid(), guard = fork(), pid;
    if (guard == 0) {
        char *folder = mt_guard_fork_keeper(sockets[1]);
        mt_keeper_serve(MT_GUARDED_SOCKET, agent, folder);
    }
    close(sockets[1]);
    /* The keeper's first words are its process id. None come if one of the forks failed. */
    if (read(sockets[0], &pid, sizeof pid) != sizeof pid) {
        close(sockets[0]);
        errno = EAGAIN;
        return NULL;
    }
    struct mt_keeper *keeper = mt_alloc(1, sizeof *keeper);
    *keeper = (struct mt_keeper){.pid = pid, .guard = guard, .socket = sockets[0]};
    return keeper;
}

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    const struct mt_keeper *keeper = context;
    if (type == MT_CHANNEL_CLOSED) {
        mt_process_kill_all_descendants();
        mt_private_folder_remove_abandoned();
    }
    keeper->handler(keeper->context, type, body);
}

void mt_keeper_connect(struct mt_keeper *keeper, struct mt_loop *loop, mt_frame_fn *handler,
                       void *context) {
    /* If the guard dies with the keeper, the tasks come to this process. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* An MPI task takes a socket here for each process. The keeper has the user's own limit. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    keeper->handler = handler;
    keeper->context = context;
    keeper->channel = mt_channel_create(loop, keeper->socket, on_frame, keeper);
    keeper->socket = -1;
}

void mt_keeper_dismiss(struct mt_keeper *keeper) {
    if (keeper->channel) {
        mt_keeper_begin(keeper, MT_KEEPER_FAREWELL, -1);
        mt_keeper_flush(keeper);
    }
    mt_channel_destroy(keeper->channel);
    mt_close(&keeper->socket);
    if (mt_keeper_is_stopped(keeper))
        mt_keeper_continue(keeper);
    int64_t began_us = mt_now_us();
    /* The keeper is this process's own child only if the guard was killed. */
    for (useconds_t pause_us = 100;
         (waitpid(keeper->guard, NULL, WNOHANG) == 0 || waitpid(keeper->pid, NULL, WNOHANG) == 0) &&
         mt_now_us() - began_us < END_TIMEOUT_US;
         pause_us += pause_us / 4)
        usleep(pause_us);
    free(keeper);
}

mt_buf *mt_keeper_begin(struct mt_keeper *keeper, enum mt_keeper_frame type, int socket) {
    if (socket >= 0)
        mt_channel_attach_fd(keeper->channel, socket);
    return mt_channel_begin(keeper->channel, (uint8_t)type);
}

void mt_keeper_flush(struct mt_keeper *keeper) {
    mt_channel_flush(keeper->channel);
}

bool mt_keeper_is_stopped(const struct mt_keeper *keeper) {
    return mt_process_status(keeper->pid).state == 'T';
}

void mt_keeper_continue(const struct mt_keeper *keeper) {
    kill(keeper->pid, SIGCONT);
}
