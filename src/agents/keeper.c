#include "agents/keeper.h"

#include "agents/children.h"
#include "agents/private_folder.h"
#include "agents/process_tree.h"
#include "base/units.h"
#include "journal/run_dir.h"
#include "os/channel.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define END_TIMEOUT_US (6 * MT_SECOND_US)

enum { AGENT_SOCKET = 3 };

struct keeper {
    struct mt_channel *agent;
    struct mt_children children;
    mt_strings folders;
    char *run_dir; /* while an obituary would be in order */
    uint32_t session, rank;
    bool agent_is_gone, refuses_work;
    int64_t lease_us, last_heard_us;
    int64_t send_at_us;
};

static void send_by(struct keeper *keeper, int64_t time_us) {
    keeper->send_at_us = MT_MIN(keeper->send_at_us, time_us);
}

static void give_back(struct keeper *keeper, struct mt_ticket ticket) {
    mt_put_ticket(mt_channel_begin(keeper->agent, MT_KEEPER_RETURNED), ticket);
    send_by(keeper, 0);
}

static void give_back_all(struct keeper *keeper, struct mt_backlog *backlog) {
    while (mt_backlog_count(backlog) > 0)
        give_back(keeper, mt_backlog_take_last(backlog));
}

static struct mt_child *start(struct keeper *keeper, const struct mt_order *order, int socket) {
    struct mt_error error = {"the run is stopping"};
    struct mt_child *child =
        keeper->refuses_work ? NULL : mt_children_start(&keeper->children, order, socket, &error);
    if (!child) {
        struct mt_result result = mt_result_of(
            order->ticket, keeper->refuses_work ? MT_OUTCOME_INTERRUPTED : MT_OUTCOME_FAILED,
            error.text);
        result.process = order->process;
        result.ended_us = mt_now_us();
        mt_put_result(mt_channel_begin(keeper->agent, MT_KEEPER_RESULT), &result);
        send_by(keeper, 0);
    }
    return child;
}

static void on_child_ended(void *context, struct mt_child *child) {
    struct keeper *keeper = context;
    mt_put_result(mt_channel_begin(keeper->agent, MT_KEEPER_RESULT), &child->result);
    /* Sent by the time half the backlog is used, so that more work arrives before it runs dry. */
    bool is_due = ++child->results_held >= mt_backlog_count(&child->backlog) ||
                  child->result.outcome != MT_OUTCOME_SUCCEEDED;
    send_by(keeper, is_due ? 0 : child->result.ended_us + MT_RESULT_HOLD_US);
    for (struct mt_child *next = NULL; !next && mt_backlog_count(&child->backlog) > 0;) {
        struct mt_reader encoded = mt_backlog_take_first(&child->backlog);
        struct mt_order order = mt_get_order(&encoded);
        if ((next = start(keeper, &order, -1))) {
            next->backlog = child->backlog;
            next->results_held = child->results_held;
            child->backlog = (struct mt_backlog){0};
        }
    }
}

static struct mt_child *child_on(const struct keeper *keeper, uint32_t booking) {
    MT_EACH (child, keeper->children.list)
        if ((*child)->result.ticket.booking == booking && (*child)->result.process == MT_NONE)
            return *child;
    return NULL;
}

static void run(struct keeper *keeper, struct mt_reader encoded) {
    struct mt_reader in = encoded;
    struct mt_order order = mt_get_order(&in);
    int socket = order.has_socket ? mt_channel_take_fd(keeper->agent) : -1;
    struct mt_child *ahead = child_on(keeper, order.ticket.booking);
    if (order.process == MT_NONE && keeper->refuses_work)
        give_back(keeper, order.ticket);
    else if (order.process == MT_NONE && ahead)
        mt_backlog_push(&ahead->backlog, encoded);
    else
        start(keeper, &order, socket);
    mt_close(&socket);
}

static void stop(struct keeper *keeper, const struct mt_stop *request) {
    if (request->ticket.booking == MT_NONE)
        MT_EACH (child, keeper->children.list)
            give_back_all(keeper, &(*child)->backlog);
    mt_children_stop(&keeper->children, request);
}

static void interrupt_all(struct keeper *keeper, int64_t grace_us, const char *reason) {
    stop(keeper, &(struct mt_stop){
                     {.booking = MT_NONE}, MT_OUTCOME_INTERRUPTED, SIGTERM, grace_us, reason});
}

static void configure(struct keeper *keeper, struct mt_reader in) {
    struct mt_config config = mt_get_config(&in);
    keeper->lease_us = config.lease_us;
    keeper->children.kill_grace_us = config.kill_grace_us;
    keeper->run_dir = mt_strdup(config.run_dir);
    keeper->session = config.session;
    keeper->rank = mt_get_u32(&in);
    keeper->children.spawner = mt_spawner_create(config.env, config.start_dir, keeper->rank);
    keeper->children.output.path = mt_run_dir_output(config.run_dir, config.session, keeper->rank);
    /* Its agent has just done the same, and reported if it could not. */
    keeper->refuses_work |= chdir(config.start_dir) != 0;
}

static void drop_folder(struct keeper *keeper, const char *path) {
    mt_private_folder_remove(path);
    for (size_t i = keeper->folders.count; i-- > 0;) {
        if (strcmp(keeper->folders.at[i], path) == 0) {
            free(keeper->folders.at[i]);
            keeper->folders.at[i] = keeper->folders.at[--keeper->folders.count];
        }
    }
}

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    struct keeper *keeper = context;
    keeper->last_heard_us = mt_now_us();
    keeper->agent_is_gone |= type == MT_CHANNEL_CLOSED;
    if (type == MT_KEEPER_CONFIG) {
        configure(keeper, body);
    } else if (type == MT_KEEPER_RUN) {
        run(keeper, body);
    } else if (type == MT_KEEPER_RECALL) {
        struct mt_child *child = child_on(keeper, mt_get_u32(&body));
        if (child)
            give_back_all(keeper, &child->backlog);
        send_by(keeper, 0);
    } else if (type == MT_KEEPER_STOP) {
        struct mt_stop request = mt_get_stop_request(&body);
        keeper->refuses_work |= request.ticket.booking == MT_NONE;
        stop(keeper, &request);
    } else if (type == MT_KEEPER_PAUSE) {
        struct mt_ticket ticket = mt_get_ticket(&body);
        mt_children_pause(&keeper->children, ticket, mt_get_uint(&body));
    } else if (type == MT_KEEPER_OWN_FOLDER) {
        MT_PUSH(keeper->folders, mt_strdup(mt_get_text(&body)));
    } else if (type == MT_KEEPER_DROP_FOLDER) {
        drop_folder(keeper, mt_get_text(&body));
    } else if (type == MT_KEEPER_FAREWELL) {
        free(keeper->run_dir);
        keeper->run_dir = NULL;
    }
}

/* Signals come in the order of their numbers, so SIGTERM is seen before the exits it caused. */
static void on_signal(void *context, int fd) {
    struct keeper *keeper = context;
    int signal = mt_signals_next(fd);
    if (signal == SIGCHLD) {
        mt_children_reap(&keeper->children);
    } else if (signal == SIGUSR1) {
        keeper->children.warned_us = mt_now_us();
        mt_channel_begin(keeper->agent, MT_KEEPER_WARNED);
        send_by(keeper, 0);
    } else if (signal != 0 && !keeper->refuses_work) {
        keeper->refuses_work = true;
        mt_channel_begin(keeper->agent, MT_KEEPER_SIGNALLED);
        interrupt_all(keeper, keeper->children.kill_grace_us, "interrupted by a signal");
        send_by(keeper, 0);
    }
}

/* A frozen agent is about to be declared lost, and its tasks must be gone before they run
 * elsewhere. Returns when to look again. */
static int64_t enforce_lease(struct keeper *keeper, int64_t now_us) {
    if (keeper->children.list.count == 0)
        return MT_NEVER;
    if (now_us >= keeper->last_heard_us + keeper->lease_us)
        mt_channel_receive(keeper->agent); /* the delay may have been this process's own */
    if (now_us >= keeper->last_heard_us + keeper->lease_us) {
        interrupt_all(keeper, 0, "interrupted: its agent stopped answering");
        keeper->last_heard_us = now_us;
        return now_us;
    }
    return keeper->last_heard_us + keeper->lease_us;
}

static int64_t step(void *context, int64_t now_us) {
    struct keeper *keeper = context;
    int64_t lease_us = enforce_lease(keeper, now_us);
    int64_t wake_us = mt_children_step(&keeper->children, now_us);
    if (now_us >= keeper->send_at_us) {
        mt_channel_flush(keeper->agent);
        keeper->send_at_us = MT_NEVER;
        MT_EACH (child, keeper->children.list)
            (*child)->results_held = 0;
    }
    return keeper->agent_is_gone ? now_us : MT_MIN(MT_MIN(wake_us, lease_us), keeper->send_at_us);
}

/* Leaves the launcher's process group and terminal, so that what kills the agent spares it. */
static void detach(int socket) {
    setsid();
    prctl(PR_SET_NAME, "task-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    dup2(socket, AGENT_SOCKET);
    fcntl(AGENT_SOCKET, F_SETFD, FD_CLOEXEC);
    int null_fd = open("/dev/null", O_RDWR);
    dup2(null_fd, STDIN_FILENO);
    dup2(null_fd, STDOUT_FILENO);
    mt_close_from(AGENT_SOCKET + 1);
    /* Blocked rather than ignored, because tasks would inherit being ignored. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int number = 1; number < NSIG; number++)
        if (signal(number, SIG_DFL) == SIG_ERR)
            continue;
}

static _Noreturn void keep(int socket) {
    detach(socket);
    struct keeper keeper = {.send_at_us = MT_NEVER};
    struct mt_loop *loop = mt_loop_create();
    keeper.children = (struct mt_children){
        .loop = loop, .output.fd = -1, .on_ended = on_child_ended, .context = &keeper};
    keeper.agent = mt_channel_create(loop, AGENT_SOCKET, on_frame, &keeper);
    mt_loop_watch(
        loop, mt_signals_open((const int[]){SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, 0}),
        on_signal, &keeper);
    mt_loop_add_step(loop, step, &keeper);
    while (!keeper.agent_is_gone)
        mt_loop_turn(loop);
    mt_children_abandon(&keeper.children);
    MT_EACH (folder, keeper.folders)
        mt_private_folder_remove(*folder);
    if (keeper.run_dir && !keeper.refuses_work)
        mt_run_dir_leave_obituary(keeper.run_dir, keeper.session, keeper.rank);
    mt_output_close(&keeper.children.output);
    mt_spawner_destroy(keeper.children.spawner);
    _Exit(EXIT_SUCCESS);
}

struct mt_keeper mt_keeper_start(void) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return (struct mt_keeper){-1, -1};
    pid_t pid = fork();
    if (pid == 0)
        keep(sockets[1]);
    close(sockets[1]);
    if (pid < 0)
        mt_close(&sockets[0]);
    return (struct mt_keeper){pid, sockets[0]};
}

void mt_keeper_await_end(pid_t keeper) {
    if (keeper <= 0)
        return;
    kill(keeper, SIGCONT);
    int64_t began_us = mt_now_us();
    for (useconds_t pause_us = 100;
         waitpid(keeper, NULL, WNOHANG) == 0 && mt_now_us() - began_us < END_TIMEOUT_US;
         pause_us += pause_us / 4)
        usleep(pause_us);
}

bool mt_keeper_is_stopped(pid_t keeper) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)keeper, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid == keeper;
}
