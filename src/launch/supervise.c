#include "launch/supervise.h"

#include "base/text.h"
#include "base/units.h"
#include "exec/process_tree.h"
#include "model/state.h"
#include "os/capture.h"
#include "os/files.h"
#include "os/loop.h"
#include "os/printer.h"
#include "rank0/launch_report.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_PENDING_BYTES (16 * MT_MIB)
#define LOCK_CHECK_US (500 * MT_MILLISECOND_US)
#define STARTUP_US (10 * MT_SECOND_US)  /* on top of two heartbeat time-outs */
#define FINALIZE_US (30 * MT_SECOND_US) /* for mpirun to end by itself after a clean run */
#define LAST_LINE_US MT_SECOND_US       /* between the lock's release and the last report */
#define TERMINATE_US (3 * MT_SECOND_US)
#define KEEPERS_US (3 * MT_SECOND_US)

struct watch {
    struct mt_supervision *supervision;
    struct mt_loop *loop;
    pid_t mpirun, rank0;
    int output, errors;
    mt_buf line;
    bool holds_lock, has_ended, was_terminated;
    int64_t give_up_at_us; /* by the loop's awake clock */
};

static void read_report(struct watch *watch, char *fields) {
    struct mt_supervision *supervision = watch->supervision;
    struct mt_launch_report report = mt_launch_report_parse(fields);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    watch->rank0 = strcmp(report.host, host) == 0 ? report.pid : 0;
    watch->holds_lock = report.stage == MT_LAUNCH_RUNNING;
    supervision->has_spoken = true;
    bool is_in_run = watch->holds_lock || report.stage == MT_LAUNCH_JOINED;
    if (is_in_run && !supervision->has_session)
        supervision->mark = mt_run_dir_mark_launched(supervision->run_dir);
    supervision->has_session |= is_in_run;
    if (report.stage == MT_LAUNCH_OVER) {
        supervision->status = (int)report.status;
        supervision->is_final = !report.may_go_on;
    }
    if (supervision->is_stop_requested || (supervision->is_final && report.status != MT_EXIT_USAGE))
        mt_run_dir_unmark_launched(&supervision->mark);
    if (!watch->was_terminated)
        watch->give_up_at_us = mt_loop_awake_us(watch->loop) +
                               (report.stage != MT_LAUNCH_OVER ? supervision->heartbeat_timeout_us
                                : report.all_ranks_live        ? FINALIZE_US
                                                               : 0);
}

/* Output that the terminal does not take is kept in memory, up to a limit. Then this waits, and so
 * does whatever prints. The loop's clock stands still meanwhile, so rank 0 does not seem silent. */
static void pass_on(struct watch *watch, int fd, const void *data, size_t size) {
    mt_printer_write(fd, data, size);
    if (mt_printer_pending_bytes() < MOST_PENDING_BYTES)
        return;
    mt_printer_await(MT_NEVER, watch->supervision->signals);
}

static void take_line(struct watch *watch) {
    char *line = mt_buf_text(&watch->line), *marker = strstr(line, MT_LAUNCH_MARKER);
    char *token = marker ? marker + strlen(MT_LAUNCH_MARKER) : NULL;
    if (token && mt_text_starts_with(token, watch->supervision->token)) {
        line[strcspn(line, "\r\n")] = '\0';
        read_report(watch, token + strlen(watch->supervision->token));
        watch->line.count = (size_t)(marker - line);
    }
    pass_on(watch, STDOUT_FILENO, watch->line.at, watch->line.count);
    watch->line.count = 0;
}

/* Reads from mpirun's stdout or stderr, and returns whether there was anything. Its stderr comes
 * through here too, since an mpirun that is stuck on a stopped terminal passes on no reports. */
static bool read_pipe(struct watch *watch, int fd) {
    bool is_output = fd == watch->output;
    uint8_t data[4096];
    ssize_t size = read(fd, data, sizeof data);
    for (ssize_t i = 0; is_output && i < size; i++) {
        MT_PUSH(watch->line, data[i]);
        if (data[i] == '\n' || watch->line.count >= MT_MIB)
            take_line(watch);
    }
    if (!is_output && size > 0)
        pass_on(watch, STDERR_FILENO, data, (size_t)size);
    if (size == 0)
        mt_loop_close(watch->loop, is_output ? &watch->output : &watch->errors);
    return size > 0;
}

static void on_pipe(void *context, int fd) {
    read_pipe(context, fd);
}

static bool is_descendant(pid_t pid) {
    struct mt_process_table table = {0};
    mt_pids tree = {0};
    MT_PUSH(tree, getpid());
    mt_process_add_descendants(&table, &tree);
    bool found = false;
    MT_EACH (member, tree)
        found |= *member == pid;
    MT_RELEASE(tree);
    mt_process_table_release(&table);
    return found;
}

/* A signal goes straight to rank 0 where that is possible. mpirun would follow it with SIGKILL,
 * and cut the tasks' grace period short. */
static void on_signal(void *context, int fd) {
    struct watch *watch = context;
    int signal = mt_signals_next(fd);
    if (signal == 0 || signal == SIGCHLD)
        return;
    bool is_repeated = watch->supervision->is_stop_requested && signal == SIGINT;
    bool is_too_early = !watch->supervision->has_spoken;
    watch->supervision->is_stop_requested = true;
    pid_t target = !is_repeated && watch->rank0 > 0 && is_descendant(watch->rank0) ? watch->rank0
                                                                                   : watch->mpirun;
    kill(target, signal == SIGUSR1 && !is_too_early ? SIGUSR1 : SIGTERM);
}

/* mpirun has a process group of its own, which the terminal's Ctrl-Z does not reach. */
static void on_terminal_stop(void *context, int fd) {
    const struct watch *watch = context;
    if (mt_signals_next(fd) == 0)
        return;
    kill(watch->mpirun, SIGTSTP);
    raise(SIGSTOP);
    kill(watch->mpirun, SIGCONT);
}

static int64_t step(void *context, int64_t now_us) {
    struct watch *watch = context;
    if (waitpid(watch->mpirun, NULL, WNOHANG) != 0) {
        watch->has_ended = true;
        return now_us;
    }
    int64_t awake_us = mt_loop_awake_us(watch->loop);
    if (watch->holds_lock && !mt_run_dir_is_live(watch->supervision->run_dir)) {
        watch->holds_lock = false;
        watch->give_up_at_us = MT_MIN(watch->give_up_at_us, awake_us + LAST_LINE_US);
    }
    if (awake_us >= watch->give_up_at_us) {
        kill(watch->was_terminated ? -watch->mpirun : watch->mpirun,
             watch->was_terminated ? SIGKILL : SIGTERM);
        watch->was_terminated = true;
        watch->give_up_at_us = awake_us + TERMINATE_US;
    }
    return now_us + MT_MIN(LOCK_CHECK_US, watch->give_up_at_us - awake_us);
}

/* Gives the keepers a moment to end their tasks, and then kills whatever has outlived mpirun. */
static void end_leftover_processes(void) {
    for (int64_t until_us = mt_now_us() + KEEPERS_US; mt_now_us() < until_us;) {
        pid_t reaped = waitpid(-1, NULL, WNOHANG);
        if (reaped < 0)
            return;
        if (reaped == 0)
            usleep(5 * MT_MILLISECOND_US);
    }
    mt_process_kill_all_descendants();
}

bool mt_supervise(struct mt_supervision *supervision, const mt_strings *argv,
                  struct mt_error *error) {
    struct watch watch = {.supervision = supervision,
                          .give_up_at_us =
                              mt_now_us() + STARTUP_US + 2 * supervision->heartbeat_timeout_us};
    supervision->status = -1;
    supervision->is_final = false;
    watch.mpirun = mt_start_piped((const char *const *)argv->at, &watch.output, &watch.errors);
    if (watch.mpirun < 0)
        return mt_fail(error, "cannot start %s: %s", argv->at[0], strerror(errno));
    fcntl(watch.output, F_SETFL, O_NONBLOCK);
    fcntl(watch.errors, F_SETFL, O_NONBLOCK);
    watch.loop = mt_loop_create();
    mt_loop_watch(watch.loop, watch.output, on_pipe, &watch);
    mt_loop_watch(watch.loop, watch.errors, on_pipe, &watch);
    mt_loop_watch(watch.loop, supervision->signals, on_signal, &watch);
    mt_loop_watch(watch.loop, supervision->terminal_stops, on_terminal_stop, &watch);
    mt_loop_add_step(watch.loop, step, &watch);
    while (!watch.has_ended)
        mt_loop_turn(watch.loop);
    end_leftover_processes();
    while (watch.output >= 0 && read_pipe(&watch, watch.output))
        continue;
    take_line(&watch);
    while (watch.errors >= 0 && read_pipe(&watch, watch.errors))
        continue;
    mt_close(&watch.errors);
    mt_close(&watch.output);
    mt_loop_destroy(watch.loop);
    MT_RELEASE(watch.line);
    return true;
}
