#include "agents/children.h"

#include "agents/keeper.h"
#include "agents/process_tree.h"
#include "base/units.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16, MOST_FINAL_READS = 32, STDERR_TAIL_BYTES = 2000 };
enum { REST_PER_SEARCH = 100 }; /* looking through /proc takes at most a hundredth of the time */
#define MEMORY_CHECK_US (100 * MT_MILLISECOND_US)
#define LOCK_RETRY_US (3 * MT_MILLISECOND_US)
#define LINGER_CHECK_US (20 * MT_MILLISECOND_US)
/* A batch system signals tasks and ranks alike, but mpirun passes signals on a second late. */
#define SIGNAL_DOUBT_US (2 * MT_SECOND_US)

static void signal_tree(const struct mt_child *child, int signal, struct mt_process_table *table) {
    mt_pids tree = {0};
    if (!child->has_exited)
        MT_PUSH(tree, child->process.pid);
    mt_process_add_descendants(table, &tree);
    kill(-child->process.pid, signal);
    MT_EACH (pid, tree)
        if (getpgid(*pid) != child->process.pid)
            kill(*pid, signal);
    MT_RELEASE(tree);
}

static void set_paused(struct mt_child *child, bool is_paused, struct mt_process_table *table) {
    if (child->paused_at_us > 0)
        child->paused_us += mt_now_us() - child->paused_at_us;
    child->paused_at_us = is_paused ? mt_now_us() : 0;
    signal_tree(child, is_paused ? SIGSTOP : SIGCONT, table);
}

void mt_children_pause(struct mt_children *children, struct mt_ticket ticket, bool is_paused) {
    for (size_t i = children->paused.count; i-- > 0;)
        if (children->paused.at[i].booking == ticket.booking)
            children->paused.at[i] = children->paused.at[--children->paused.count];
    if (is_paused)
        MT_PUSH(children->paused, ticket);
    struct mt_process_table table = {0};
    MT_EACH (child, children->list)
        if (mt_ticket_equal(ticket, (*child)->result.ticket) && !(*child)->stop_reason)
            set_paused(*child, is_paused, &table);
    mt_process_table_release(&table);
}

static void stop_child(struct mt_child *child, const struct mt_stop *stop,
                       struct mt_process_table *table) {
    if (!child->stop_reason) {
        child->stop_reason = mt_strdup(stop->reason);
        child->result.outcome = stop->outcome;
    }
    int64_t kill_at_us = mt_now_us() + stop->grace_us;
    child->kill_at_us = MT_MIN(child->kill_at_us, kill_at_us);
    child->report_at_us = 0;
    signal_tree(child, stop->signal, table);
    set_paused(child, false, table);
}

void mt_children_stop(struct mt_children *children, const struct mt_stop *stop) {
    struct mt_process_table table = {0};
    MT_EACH (child, children->list)
        if ((stop->ticket.booking == MT_NONE ||
             mt_ticket_equal(stop->ticket, (*child)->result.ticket)) &&
            ((*child)->result.process != MT_HELPER_PROCESS ||
             stop->outcome == MT_OUTCOME_SUCCEEDED))
            stop_child(*child, stop, &table);
    mt_process_table_release(&table);
}

/* Takes over `reason`. */
static void fail_task(struct mt_child *child, int signal, char *reason) {
    mt_children_stop(child->owner, &(struct mt_stop){child->result.ticket, MT_OUTCOME_FAILED,
                                                     signal, child->owner->kill_grace_us, reason});
    free(reason);
}

static void store(struct mt_child *child, enum mt_stream stream, struct mt_reader data) {
    struct mt_output_file *file = &child->owner->output;
    struct mt_result *result = &child->result;
    if (result->output_bytes == 0)
        result->output_offset = file->size;
    if (mt_output_append(file, &(struct mt_output_chunk){result->ticket.task,
                                                         result->ticket.attempt, stream, data})) {
        result->output_bytes = file->size - result->output_offset;
    } else if (!child->stop_reason) {
        child->stop_reason =
            mt_format("its output could not be saved in %s: %s", file->path, strerror(errno));
        result->outcome = MT_OUTCOME_FAILED;
        child->kill_at_us = 0;
    }
}

static ssize_t capture(struct mt_child *child, enum mt_stream stream) {
    static uint8_t data[READ_BYTES];
    ssize_t size = read(child->process.pipes[stream][0], data, sizeof data);
    if (size > 0)
        store(child, stream, mt_reader_of(data, (size_t)size));
    return size;
}

static void on_output(void *context, int fd) {
    struct mt_child *child = context;
    capture(child, fd == child->process.pipes[MT_STDOUT][0] ? MT_STDOUT : MT_STDERR);
}

struct mt_child *mt_children_start(struct mt_children *children, const struct mt_order *order,
                                   int socket, struct mt_error *error) {
    struct mt_child started = {.owner = children,
                               .result = mt_result_of(order->ticket, MT_OUTCOME_FAILED, NULL),
                               .started_us = mt_now_us(),
                               .time_limit_us = order->time_limit_us,
                               .kill_at_us = MT_NEVER};
    started.result.process = order->process;
    if (!mt_spawn(children->spawner, order, socket, &started.process, error))
        return NULL;
    struct mt_child *child = mt_alloc(1, sizeof *child);
    *child = started;
    child->memory_limit_bytes = child->process.has_memory_limit ? order->memory_bytes : 0;
    mt_forwards_watch(&child->process.forwards, children->loop, children->output.path);
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        if (child->process.pipes[stream][0] >= 0)
            mt_loop_watch(children->loop, child->process.pipes[stream][0], on_output, child);
    MT_PUSH(children->list, child);
    MT_EACH (ticket, children->paused) {
        if (mt_ticket_equal(*ticket, order->ticket)) {
            child->paused_at_us = started.started_us;
            kill(-child->process.pid, SIGSTOP);
        }
    }
    return child;
}

/* Returns whether some process still holds one of the pipes. */
static bool close_pipes(struct mt_child *child) {
    bool is_held = false;
    for (enum mt_stream stream = 0; stream < MT_STREAM_COUNT; stream++) {
        if (child->process.pipes[stream][0] < 0)
            continue;
        mt_close(&child->process.pipes[stream][1]);
        ssize_t size = 1;
        for (int reads = 0; size > 0 && reads < MOST_FINAL_READS; reads++)
            size = capture(child, stream);
        is_held |= size != 0;
        mt_loop_close(child->owner->loop, &child->process.pipes[stream][0]);
    }
    return is_held;
}

/* So that a failure shows its last words even when they went to a file. */
static void copy_stderr_tail(struct mt_child *child) {
    uint8_t tail[STDERR_TAIL_BYTES];
    int fd = open(child->process.stderr_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    off_t end = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    ssize_t size = end > 0 ? pread(fd, tail, sizeof tail, MT_MAX(end - STDERR_TAIL_BYTES, 0)) : 0;
    if (size > 0)
        store(child, MT_STDERR, mt_reader_of(tail, (size_t)size));
    mt_close(&fd);
}

static bool belongs_to_a_task(const struct mt_children *children, pid_t pid) {
    pid_t group = getpgid(pid);
    MT_EACH (child, children->list)
        if ((*child)->process.pid == pid || (*child)->process.pid == group)
            return true;
    return false;
}

static bool is_spared(struct mt_children *children, pid_t stray, int64_t now_us) {
    MT_EACH (spared, children->spared)
        if (spared->pid == stray)
            return now_us < spared->until_us;
    if (!mt_process_is_mpi_daemon(stray))
        return false;
    MT_PUSH(children->spared, (struct mt_spared){stray, now_us + MT_MPI_DAEMON_GRACE_US});
    return true;
}

static void forget_spared(struct mt_children *children, pid_t pid) {
    for (size_t i = children->spared.count; i-- > 0;)
        if (children->spared.at[i].pid == pid)
            children->spared.at[i] = children->spared.at[--children->spared.count];
}

/* Strays have left their task's process group, and came to the keeper when that task ended. */
static void kill_strays(struct mt_children *children, int64_t now_us) {
    siginfo_t unused;
    if (children->list.count == 0 && waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0)
        children->strays_are_possible = false;
    if (!children->strays_are_possible || now_us < children->next_stray_search_us)
        return;
    struct mt_process_table table = {0};
    mt_pids own = {0}, strays = {0};
    mt_process_add_children(&table, getpid(), &own);
    MT_EACH (pid, own)
        if (!belongs_to_a_task(children, *pid))
            MT_PUSH(strays, *pid);
    mt_process_add_descendants(&table, &strays);
    MT_EACH (pid, strays)
        if (!is_spared(children, *pid, now_us))
            kill(*pid, SIGKILL);
    children->strays_are_possible = strays.count > 0; /* they may have forked meanwhile */
    children->next_stray_search_us = now_us + (mt_now_us() - now_us) * REST_PER_SEARCH;
    MT_RELEASE(own);
    MT_RELEASE(strays);
    mt_process_table_release(&table);
}

static void free_child(struct mt_child *child) {
    mt_forwards_release(&child->process.forwards);
    free(child->process.stderr_path);
    free(child->stop_reason);
    mt_backlog_release(&child->backlog);
    free(child);
}

static void report(struct mt_children *children, size_t index, int64_t now_us) {
    struct mt_child *child = children->list.at[index];
    struct mt_result *result = &child->result;
    children->list.at[index] = children->list.at[--children->list.count];
    bool left_something = kill(-child->process.pid, SIGKILL) == 0;
    left_something |= close_pipes(child);
    if (left_something || child->stop_reason)
        children->next_stray_search_us = 0;
    children->strays_are_possible = true;
    kill_strays(children, now_us);
    mt_forwards_remove_sources(&child->process.forwards);
    char cause[128];
    if (child->stop_reason) {
        result->reason = child->stop_reason;
    } else if (result->exit_code == 0) {
        result->outcome = MT_OUTCOME_SUCCEEDED;
    } else if (children->warned_us > 0 &&
               llabs(result->ended_us - children->warned_us) < SIGNAL_DOUBT_US) {
        result->outcome = MT_OUTCOME_INTERRUPTED;
        result->reason = "interrupted: the batch system sent it SIGUSR1";
    } else {
        if (result->signal)
            snprintf(cause, sizeof cause, "killed by signal %d (%s)", result->signal,
                     strsignal(result->signal));
        else
            snprintf(cause, sizeof cause, "exit code %d%s", result->exit_code,
                     result->exit_code == 127 ? " (command not found)" : "");
        result->reason = cause;
    }
    if (result->outcome == MT_OUTCOME_FAILED && child->process.stderr_path)
        copy_stderr_tail(child);
    children->on_ended(children->context, child);
    free_child(child);
}

static bool may_be_the_batch_system(const struct mt_result *result) {
    int signal = result->signal ? result->signal : result->exit_code - 128;
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGUSR1 ||
           signal == SIGUSR2;
}

static void note_exit(struct mt_child *child, int status, const struct rusage *usage) {
    struct mt_result *result = &child->result;
    child->has_exited = true;
    result->ended_us = mt_now_us();
    result->run_us = result->ended_us - child->started_us;
    result->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->cpu_us = (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * MT_SECOND_US +
                     usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
    result->max_rss_bytes = MT_MAX(result->max_rss_bytes, usage->ru_maxrss * 1024);
    if (!child->stop_reason && may_be_the_batch_system(result))
        child->report_at_us = result->ended_us + SIGNAL_DOUBT_US;
}

void mt_children_reap(struct mt_children *children) {
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        forget_spared(children, pid);
        MT_EACH (child, children->list)
            if ((*child)->process.pid == pid && !(*child)->has_exited)
                note_exit(*child, status, &usage);
    }
}

/* The processes of one task on this agent share one limit. */
static int64_t task_memory_bytes(const struct mt_children *children, uint32_t booking, bool exact,
                                 struct mt_process_table *table) {
    mt_pids tree = {0};
    MT_EACH (child, children->list)
        if ((*child)->result.ticket.booking == booking && (*child)->memory_limit_bytes > 0 &&
            !(*child)->has_exited)
            MT_PUSH(tree, (*child)->process.pid);
    mt_process_add_descendants(table, &tree);
    int64_t bytes = 0;
    MT_EACH (pid, tree)
        bytes += mt_process_memory_bytes(*pid, exact);
    MT_RELEASE(tree);
    return bytes;
}

static bool has_memory_limit(const struct mt_child *child) {
    return child->memory_limit_bytes > 0 && !child->has_exited && !child->stop_reason;
}

static void check_memory(struct mt_children *children, int64_t now_us) {
    clock_t began = clock(); /* processor time, or a busy host would be checked seldom */
    struct mt_process_table table = {0};
    uint32_t checked = MT_NONE;
    MT_EACH (entry, children->list) {
        struct mt_child *child = *entry;
        uint32_t booking = child->result.ticket.booking;
        if (!has_memory_limit(child) || booking == checked ||
            now_us - child->started_us < MEMORY_CHECK_US)
            continue;
        checked = booking;
        int64_t bytes = task_memory_bytes(children, booking, false, &table);
        if (bytes > child->memory_limit_bytes &&
            (bytes = task_memory_bytes(children, booking, true, &table)) >
                child->memory_limit_bytes) {
            child->result.max_rss_bytes = bytes;
            fail_task(child, SIGKILL,
                      mt_format("exceeded its memory limit of %s: it used %s",
                                mt_show_size(child->memory_limit_bytes).text,
                                mt_show_size(bytes).text));
        }
    }
    mt_process_table_release(&table);
    int64_t rest_us = (clock() - began) * MT_SECOND_US / CLOCKS_PER_SEC * REST_PER_SEARCH;
    children->next_memory_check_us = now_us + MT_MAX(MEMORY_CHECK_US, rest_us);
}

/* False while something else holds the lock on one of its files. */
static bool deliver_forwards(struct mt_child *child) {
    if (child->process.forwards.count == 0 || child->stop_reason || child->result.exit_code != 0)
        return true;
    struct mt_error error;
    kill(-child->process.pid, SIGKILL);
    enum mt_delivery delivery = mt_forwards_deliver(&child->process.forwards, &error);
    if (delivery == MT_DELIVERY_FAILED)
        child->stop_reason = mt_strdup(error.text);
    return delivery != MT_DELIVERY_MUST_WAIT;
}

/* Returns when the child next needs attention; at or before `now_us` if it is to be reported. */
static int64_t attend(struct mt_child *child, int64_t now_us) {
    int64_t limit_us = child->time_limit_us > 0 && !child->stop_reason && !child->has_exited &&
                               child->paused_at_us == 0
                           ? child->started_us + child->paused_us + child->time_limit_us
                           : MT_NEVER;
    if (now_us >= limit_us) {
        fail_task(child, SIGTERM,
                  mt_format("exceeded its time limit of %s",
                            mt_show_duration(child->time_limit_us).text));
        limit_us = MT_NEVER;
    }
    if (now_us >= child->kill_at_us) {
        kill(-child->process.pid, SIGKILL);
        if (!child->has_exited)
            kill(child->process.pid, SIGKILL);
        child->kill_at_us = MT_NEVER;
    }
    if (!child->has_exited)
        return MT_MIN(limit_us, child->kill_at_us);
    /* A shell dies of SIGTERM at once; the program that it started keeps its grace period. */
    if (child->kill_at_us != MT_NEVER && kill(-child->process.pid, 0) == 0)
        return now_us + LINGER_CHECK_US;
    if (child->report_at_us <= now_us && !deliver_forwards(child))
        child->report_at_us = now_us + LOCK_RETRY_US;
    return child->report_at_us;
}

int64_t mt_children_step(struct mt_children *children, int64_t now_us) {
    int64_t wake_us = MT_NEVER;
    bool any_memory_limit = false;
    for (size_t i = 0; i < children->list.count;) {
        int64_t due_us = attend(children->list.at[i], now_us);
        if (due_us <= now_us) {
            report(children, i, now_us);
            continue;
        }
        wake_us = MT_MIN(wake_us, due_us);
        any_memory_limit |= has_memory_limit(children->list.at[i++]);
    }
    if (any_memory_limit && now_us >= children->next_memory_check_us)
        check_memory(children, now_us);
    if (children->strays_are_possible)
        kill_strays(children, now_us);
    wake_us = MT_MIN(wake_us, any_memory_limit ? children->next_memory_check_us : MT_NEVER);
    return MT_MIN(wake_us,
                  children->strays_are_possible ? children->next_stray_search_us : MT_NEVER);
}

void mt_children_abandon(struct mt_children *children) {
    MT_EACH (child, children->list)
        kill(-(*child)->process.pid, SIGKILL);
    mt_process_kill_all_descendants();
    MT_EACH (child, children->list) {
        close_pipes(*child);
        mt_forwards_remove_sources(&(*child)->process.forwards);
        free_child(*child);
    }
    MT_RELEASE(children->list);
    MT_RELEASE(children->paused);
    MT_RELEASE(children->spared);
}
