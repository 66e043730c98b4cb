#include "exec/child_parts.h"
#include "exec/keeper.h"
#include "exec/warm.h"
#include "os/files.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_SAMPLE_US (100 * MT_MILLISECOND_US)
#define START_RETRY_US (50 * MT_MILLISECOND_US)
#define STARTING_PER_TURN_US (20 * MT_MILLISECOND_US)
#define KILL_AGAIN_US (50 * MT_MILLISECOND_US)
/* A batch system signals tasks and ranks alike, but mpirun passes signals on a second late. */
#define SIGNAL_DOUBT_US (2 * MT_SECOND_US)

static bool is_waiting(const struct mt_child *child) {
    return child->waiting_order.count > 0;
}

static bool awaits_files(const struct mt_child *child) {
    return child->opening.state == MT_OPENING_UNDER_WAY;
}

static bool is_helper(const struct mt_child *child) {
    return child->result.process == MT_HELPER_PROCESS;
}

static bool should_be_paused(const struct mt_child *child) {
    bool is_paused = child->owner->are_all_paused;
    MT_EACH (ticket, child->owner->paused)
        is_paused |= mt_ticket_equal(*ticket, child->result.ticket);
    return is_paused && !child->stop_reason;
}

static void update_pause(struct mt_child *child, struct mt_process_table *table) {
    bool is_paused = should_be_paused(child);
    if (child->process.pid == 0 || is_paused == (child->working_since_us == 0))
        return;
    if (is_paused)
        child->worked_us += mt_child_now_us(child) - child->working_since_us;
    child->working_since_us = is_paused ? 0 : mt_child_now_us(child);
    /* Its background processes must not use up their grace period while they are stopped. */
    child->ending.grace_ends_us += is_paused ? -mt_child_now_us(child) : mt_child_now_us(child);
    mt_child_signal(child, is_paused ? SIGSTOP : SIGCONT, table);
}

static void update_pauses(struct mt_children *children) {
    struct mt_process_table table = {0};
    MT_EACH (child, children->list)
        update_pause(*child, &table);
    mt_process_table_release(&table);
}

void mt_children_pause(struct mt_children *children, struct mt_ticket ticket, bool is_paused) {
    for (size_t i = children->paused.count; i-- > 0;)
        if (children->paused.at[i].booking == ticket.booking)
            children->paused.at[i] = children->paused.at[--children->paused.count];
    if (is_paused)
        MT_PUSH(children->paused, ticket);
    update_pauses(children);
}

void mt_children_pause_all(struct mt_children *children, bool is_paused) {
    if (children->are_all_paused == is_paused)
        return;
    children->are_all_paused = is_paused;
    update_pauses(children);
}

static void end_unstarted(struct mt_child *child) {
    MT_RELEASE(child->waiting_order);
    mt_close(&child->waiting_socket);
    child->has_exited = child->has_ended = true;
    child->result.ended_us = mt_now_us();
}

static void stop_child(struct mt_child *child, const struct mt_stop *stop,
                       struct mt_process_table *table) {
    if (!child->stop_reason) {
        child->stop_reason = mt_strdup(stop->reason);
        child->result.outcome = stop->outcome;
    }
    if (is_waiting(child))
        end_unstarted(child);
    child->kill_at_us = MT_MIN(child->kill_at_us, mt_child_now_us(child) + stop->grace_us);
    child->report_at_us = 0;
    mt_child_signal(child, stop->signal, table);
    child->working_since_us = mt_child_now_us(child);
    mt_child_signal(child, SIGCONT, table);
}

void mt_children_stop(struct mt_children *children, const struct mt_stop *stop) {
    struct mt_process_table table = {0};
    MT_EACH (child, children->list)
        if ((stop->ticket.booking == MT_NONE ||
             mt_ticket_equal(stop->ticket, (*child)->result.ticket)) &&
            (!is_helper(*child) || stop->outcome == MT_OUTCOME_SUCCEEDED))
            stop_child(*child, stop, &table);
    mt_process_table_release(&table);
}

/* Takes over `reason`. */
static void fail_task(struct mt_child *child, enum mt_cause cause, int signal, char *reason) {
    if (!child->stop_reason)
        child->result.cause = cause;
    mt_children_stop(child->owner, &(struct mt_stop){child->result.ticket, MT_OUTCOME_FAILED,
                                                     signal, child->owner->kill_grace_us, reason});
    free(reason);
}

void mt_children_lose_output(struct mt_children *children, const char *why) {
    MT_EACH (child, children->list)
        if ((*child)->result.output_bytes > 0)
            mt_child_fail_output(*child, mt_strdup(why));
}

bool mt_children_has_tasks(const struct mt_children *children) {
    MT_EACH (child, children->list)
        if (!is_helper(*child))
            return true;
    return false;
}

/* If nothing runs, one task may start despite the budget, since waiting would not help. */
static bool may_start_another(struct mt_children *children) {
    if (mt_process_budget_take(&children->budget, mt_loop_awake_us(children->loop)))
        return true;
    MT_EACH (child, children->list)
        if ((*child)->process.pid != 0 && !is_helper(*child))
            return false;
    return true;
}

/* On a busy host, hundreds of starts take seconds. In one turn they would hold up results and
 * limits, and the awake clock would take them for a suspension. */
static bool has_time_to_start(struct mt_children *children, int64_t now_us) {
    int64_t awake_us = mt_loop_awake_us(children->loop);
    if (children->turn_awake_us != awake_us) {
        children->turn_awake_us = awake_us;
        children->turn_began_us = now_us;
    }
    return now_us - children->turn_began_us < STARTING_PER_TURN_US;
}

/* Whether a new child must take its place behind others that wait. */
static bool has_queue(const struct mt_children *children) {
    return children->shortage.text[0] || children->is_behind;
}

/* Returns false if the child has to wait. */
static bool try_to_start(struct mt_child *child, const struct mt_order *order) {
    struct mt_children *children = child->owner;
    struct mt_error error;
    enum mt_spawning spawning = MT_SPAWN_MUST_WAIT;
    bool is_call = order->call.payload.left > 0;
    bool is_prepared = child->opening.state == MT_OPENING_DONE;
    /* Before the start, since a busy host may let the task run long before this goes on. */
    child->started_us = mt_now_us();
    if (!has_time_to_start(children, child->started_us)) {
        children->is_behind = true;
        children->retry_at_us = 0;
        return false;
    }
    mt_child_memory_begin(child, order->memory_bytes > 0);
    if (is_call && mt_warm_reuse(child, order)) {
        spawning = MT_SPAWN_STARTED;
    } else if (!order->is_auxiliary && !is_call && !is_prepared &&
               !mt_stamper_begin(children->stamper, order, &child->files, &error)) {
        spawning = MT_SPAWN_FAILED;
        child->result.cause = MT_CAUSE_MISSING_INPUT;
    } else if (order->process != MT_NONE || may_start_another(children)) {
        mt_warm_make_room(children, order);
        spawning = is_call ? mt_warm_spawn(child, order, &error)
                           : mt_spawn(children->spawner, order, child->waiting_socket,
                                      &child->opening, &child->process, &error);
    } else {
        mt_error_set(&error, "the limit on processes is near");
    }
    if (spawning == MT_SPAWN_AWAITS_FILES)
        return false;
    if (spawning == MT_SPAWN_MUST_WAIT) {
        children->shortage = error;
        mt_warm_dismiss(children, 0);
    }
    if (spawning == MT_SPAWN_MUST_WAIT || spawning == MT_SPAWN_AWAITS_TURN) {
        children->retry_at_us = mt_child_now_us(child) + START_RETRY_US;
        return false;
    }
    if (spawning == MT_SPAWN_FAILED) {
        if (child->process.cause != MT_CAUSE_NONE)
            child->result.cause = child->process.cause;
        child->stop_reason = mt_strdup(error.text);
        end_unstarted(child);
        return true;
    }
    child->working_since_us = mt_child_now_us(child);
    child->memory.limit_bytes = child->process.has_memory_limit ? order->memory_bytes : 0;
    child->memory.sample_at_us = mt_child_now_us(child) + FIRST_SAMPLE_US;
    MT_RELEASE(child->waiting_order);
    mt_close(&child->waiting_socket);
    if (!is_call)
        mt_child_watch_output(child);
    mt_child_watch_input(child);
    struct mt_process_table table = {0};
    update_pause(child, &table);
    mt_process_table_release(&table);
    return true;
}

struct mt_child *mt_children_start(struct mt_children *children, struct mt_reader encoded,
                                   int socket) {
    struct mt_reader in = encoded;
    struct mt_order order = mt_get_order(&in);
    struct mt_child *child = mt_alloc(1, sizeof *child);
    *child = (struct mt_child){.owner = children,
                               .waiting_socket = socket,
                               .process = MT_NOT_SPAWNED,
                               .result = mt_result_of(order.ticket, MT_OUTCOME_FAILED, NULL),
                               .background = order.background,
                               .is_awaited = order.is_awaited,
                               .checkpoints = order.checkpoints,
                               .time_limit_us = order.time_limit_us,
                               .hold_us = order.hold_us,
                               .kill_at_us = MT_NEVER};
    child->result.process = order.process;
    MT_PUSH(children->list, child);
    if (has_queue(children) || children->are_all_paused || !try_to_start(child, &order))
        mt_buf_add(&child->waiting_order, encoded.at, encoded.left);
    return child;
}

/* Starts the waiting children in order of arrival, until the rest must wait again. */
static void start_waiting(struct mt_children *children) {
    children->shortage.text[0] = '\0';
    children->is_behind = false;
    MT_EACH (child, children->list) {
        if (!is_waiting(*child) || awaits_files(*child))
            continue;
        struct mt_reader in =
            mt_reader_of((*child)->waiting_order.at, (*child)->waiting_order.count);
        struct mt_order order = mt_get_order(&in);
        if (!try_to_start(*child, &order) && has_queue(children))
            return;
    }
}

bool mt_children_are_starved(const struct mt_children *children) {
    if (!children->shortage.text[0])
        return false;
    MT_EACH (child, children->list) {
        bool waits_for_a_sibling = is_helper(*child);
        MT_EACH (other, children->list)
            waits_for_a_sibling |= is_waiting(*other) && mt_ticket_equal((*other)->result.ticket,
                                                                         (*child)->result.ticket);
        if (!waits_for_a_sibling)
            return false;
    }
    return true;
}

static void free_child(struct mt_child *child) {
    mt_child_close_input(child);
    mt_opening_release(&child->opening);
    mt_spawned_release(&child->process);
    mt_close(&child->waiting_socket);
    MT_RELEASE(child->waiting_order);
    MT_RELEASE(child->sessions);
    MT_RELEASE(child->memory.clocks);
    mt_task_files_release(&child->files);
    MT_RELEASE(child->ending.draining);
    MT_RELEASE(child->reply);
    free(child->stop_reason);
    mt_backlog_release(&child->backlog);
    free(child);
}

/* Sets the child's outcome and reason. `cause` is a buffer that the reason may point into. */
static void judge(struct mt_child *child, char *cause, size_t size) {
    struct mt_result *result = &child->result;
    int64_t warned_us = child->owner->warned_us;
    if (child->memory.was_killed_by_kernel && result->outcome == MT_OUTCOME_FAILED) {
        snprintf(cause, size, "killed by the kernel for lack of memory: it used at least %s",
                 mt_show_size(result->max_rss_bytes).text);
        result->reason = cause;
        result->cause = MT_CAUSE_MEMORY_LIMIT;
    } else if (child->stop_reason) {
        result->reason = child->stop_reason;
    } else if (result->exit_code == 0) {
        result->outcome = MT_OUTCOME_SUCCEEDED;
    } else if (warned_us > 0 && llabs(result->ended_us - warned_us) < SIGNAL_DOUBT_US) {
        result->outcome = MT_OUTCOME_INTERRUPTED;
        result->reason = "interrupted: the batch system sent it SIGUSR1";
    } else {
        if (result->signal)
            snprintf(cause, size, "killed by signal %d (%s)", result->signal,
                     strsignal(result->signal));
        else
            snprintf(cause, size, "exit code %d%s", result->exit_code,
                     result->exit_code == 127 ? " (command not found)" : "");
        result->reason = cause;
    }
}

static void capture_the_rest(struct mt_child *child) {
    struct mt_result *result = &child->result;
    if (mt_child_close_pipes(child))
        child->owner->next_stray_search_us = 0;
    bool has_succeeded = !child->stop_reason && result->exit_code == 0;
    if (has_succeeded || result->left_background || child->checkpoints)
        mt_child_capture_forwarded_files(child);
    mt_forwards_remove_sources(&child->process.forwards);
    /* The processes of a multi-node task share their files, so not each of them copies those. */
    bool speaks_for_task = result->process == MT_NONE || result->process == 0;
    if (!has_succeeded && (speaks_for_task || !child->stop_reason))
        mt_child_capture_file_tails(child);
}

static void report(struct mt_children *children, size_t index) {
    struct mt_child *child = children->list.at[index];
    /* The order of the list matters only while children wait. */
    if (has_queue(children))
        memmove((void *)&children->list.at[index], (void *)&children->list.at[index + 1],
                (children->list.count - index - 1) * sizeof child);
    else
        children->list.at[index] = MT_LAST(children->list);
    children->list.count--;
    children->retry_at_us = 0;
    if (child->process.pid != 0) {
        children->budget.tasks_left++;
        child->result.max_rss_bytes = mt_child_peak_bytes(child);
        capture_the_rest(child);
        child->result.stamps = mt_stamper_end(children->stamper, &child->files);
    }
    if (child->worker)
        mt_warm_lose(child);
    char cause[128];
    judge(child, cause, sizeof cause);
    children->on_ended(children->context, child);
    free_child(child);
}

static bool may_be_the_batch_system(const struct mt_result *result) {
    int signal = result->signal ? result->signal : result->exit_code - 128;
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGUSR1 ||
           signal == SIGUSR2;
}

static void note_exit(struct mt_child *child, pid_t pid, int status, const struct rusage *usage) {
    struct mt_result *result = &child->result;
    result->ended_us = mt_now_us();
    result->run_us = result->ended_us - child->started_us;
    result->cpu_us = MT_MAX(result->cpu_us, 0) +
                     (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * MT_SECOND_US +
                     usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
    child->memory.largest_process_bytes =
        MT_MAX(child->memory.largest_process_bytes, usage->ru_maxrss * 1024);
    child->ending.look_at_us = 0;
    if (pid != child->process.pid || child->has_exited)
        return;
    child->has_exited = true;
    result->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    mt_child_memory_note_exit(child);
    if (!child->stop_reason && may_be_the_batch_system(result))
        child->report_at_us = mt_child_now_us(child) + SIGNAL_DOUBT_US;
}

void mt_children_reap(struct mt_children *children) {
    /* A process is looked at before it is reaped, while it still has a session. */
    for (siginfo_t ended = {0};
         waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0;
         ended.si_pid = 0) {
        struct mt_child *child = mt_child_of_session(children, getsid(ended.si_pid));
        int status;
        struct rusage usage;
        wait4(ended.si_pid, &status, 0, &usage);
        mt_children_forget_spared(children, ended.si_pid);
        if (child)
            note_exit(child, ended.si_pid, status, &usage);
        else
            mt_warm_note_exit(children, ended.si_pid);
    }
}

/* Returns when the limit is reached. */
static int64_t enforce_time_limit(struct mt_child *child) {
    if (child->time_limit_us == 0 || child->stop_reason || child->working_since_us == 0)
        return MT_NEVER;
    int64_t limit_us = child->working_since_us + child->time_limit_us - child->worked_us;
    if (mt_child_now_us(child) < limit_us)
        return limit_us;
    /* It may have ended in time, while the keeper was busy. */
    mt_children_reap(child->owner);
    if (child->has_exited && (!child->ending.has_looked || child->kill_at_us != MT_NEVER))
        return MT_NEVER;
    fail_task(
        child, MT_CAUSE_TIME_LIMIT, SIGTERM,
        mt_format("exceeded its time limit of %s", mt_show_duration(child->time_limit_us).text));
    return MT_NEVER;
}

static void follow_ending(struct mt_child *child) {
    char *reason = mt_child_follow_ending(child);
    if (!reason)
        return;
    struct mt_process_table table = {0};
    child->result.left_background = true;
    stop_child(child,
               &(struct mt_stop){child->result.ticket, MT_OUTCOME_FAILED, SIGTERM,
                                 child->owner->kill_grace_us, reason},
               &table);
    mt_process_table_release(&table);
    free(reason);
}

/* Returns when the child next needs attention. */
static int64_t attend(struct mt_child *child) {
    int64_t now_us = mt_child_now_us(child);
    int64_t wake_us = child->has_ended ? MT_NEVER : enforce_time_limit(child);
    bool is_ending = child->has_exited && !child->has_ended && child->working_since_us > 0;
    if (is_ending && now_us >= child->ending.look_at_us)
        follow_ending(child);
    if (child->has_ended)
        return child->report_at_us;
    if (now_us >= child->kill_at_us) {
        struct mt_process_table table = {0};
        mt_child_signal(child, SIGKILL, &table);
        mt_process_table_release(&table);
    }
    wake_us = MT_MIN(wake_us, is_ending ? child->ending.look_at_us : MT_NEVER);
    return MT_MIN(wake_us,
                  now_us >= child->kill_at_us ? now_us + KILL_AGAIN_US : child->kill_at_us);
}

static int64_t next_memory_check_us(const struct mt_children *children) {
    int64_t sample_us = MT_NEVER;
    MT_EACH (child, children->list)
        if ((*child)->working_since_us > 0 && !(*child)->has_ended)
            sample_us = MT_MIN(sample_us, (*child)->memory.sample_at_us);
    return MT_MAX(sample_us, children->next_memory_check_us);
}

static void enforce_memory_limits(struct mt_children *children) {
    int64_t bytes;
    struct mt_child *child = mt_children_check_memory(children, &bytes);
    if (child)
        fail_task(child, MT_CAUSE_MEMORY_LIMIT, SIGKILL,
                  mt_format("exceeded its memory limit of %s: it used at least %s",
                            mt_show_size(child->memory.limit_bytes).text,
                            mt_show_size(bytes).text));
}

int64_t mt_children_step(struct mt_children *children) {
    int64_t now_us = mt_loop_awake_us(children->loop);
    int64_t wake_us = MT_NEVER;
    bool any_waits = false;
    for (size_t i = 0; i < children->list.count;) {
        struct mt_child *child = children->list.at[i];
        /* Even a stopped one stays, or its thread could empty a file of the next attempt. */
        if (awaits_files(child)) {
            i++;
            continue;
        }
        int64_t due_us = attend(child);
        if (child->has_ended && due_us <= now_us) {
            report(children, i);
            continue;
        }
        wake_us = MT_MIN(wake_us, due_us);
        any_waits |= is_waiting(child);
        i++;
    }
    if (!any_waits) {
        children->shortage.text[0] = '\0';
        children->is_behind = false;
    } else if (!children->are_all_paused && now_us >= children->retry_at_us) {
        start_waiting(children);
        wake_us = now_us;
    } else if (!children->are_all_paused) {
        wake_us = MT_MIN(wake_us, children->retry_at_us);
    }
    int64_t memory_us = next_memory_check_us(children);
    if (now_us >= memory_us) {
        enforce_memory_limits(children);
        memory_us = next_memory_check_us(children);
    }
    wake_us = MT_MIN(wake_us, memory_us);
    int64_t warm_us = mt_warm_step(children), strays_us = mt_children_kill_strays(children);
    return MT_MIN(MT_MIN(wake_us, warm_us), strays_us);
}

void mt_children_abandon(struct mt_children *children) {
    MT_EACH (child, children->list)
        if ((*child)->process.pid != 0 && !(*child)->has_ended)
            kill(-(*child)->process.pid, SIGKILL);
    mt_process_kill_all_descendants();
    MT_EACH (child, children->list) {
        if (awaits_files(*child))
            continue;
        mt_child_close_pipes(*child);
        if ((*child)->checkpoints)
            mt_child_capture_forwarded_files(*child);
        mt_forwards_remove_sources(&(*child)->process.forwards);
        free_child(*child);
    }
    MT_RELEASE(children->list);
    MT_RELEASE(children->paused);
    MT_RELEASE(children->spared);
    free(children->kernel_kills.path);
    children->kernel_kills.path = NULL;
}
